"""What a check and a timing leave in the store and in the result files."""

from routetune.files import Json

AccuracyRecord = Json
TimingRecord = Json
