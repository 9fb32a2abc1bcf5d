"""A real one-node SLURM on loopback, with four dummy GPUs. It needs root, on Debian or Ubuntu."""

import ipaddress
import os
import shutil
import socket
import stat
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

# The plugin drops SLURM_CONF before it calls srun, so the files must be in the usual place.
ETC = Path("/etc/slurm")
_OTHER_PLACES = ("/etc/slurm-llnl/slurm.conf", "/usr/local/etc/slurm.conf", "/run/slurm/conf")
_PREFIX = "routetune-slurm-"
_PACKAGES = ("slurmctld", "slurmd", "slurm-client", "munge")
_CONF = """\
ClusterName=test
SlurmctldHost=localhost
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={home}/munge.sock
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
MinJobAge=3600
GresTypes=gpu
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 CPUs=16 RealMemory=200000 Gres=gpu:du-mmy:4
PartitionName=main Nodes=n1 Default=YES MaxTime=INFINITE State=UP
"""


def foreign_configuration(etc=ETC):
    """A file of a SLURM that is not ours, or None. A link that a killed test left is ours."""
    for path in (etc / "slurm.conf", etc / "gres.conf", *map(Path, _OTHER_PLACES)):
        stale = path.is_symlink() and _PREFIX in str(path.readlink()) and not _running()
        if os.path.lexists(path) and not stale:
            return path
    return os.environ.get("SLURM_CONF") or os.environ.get("SLURM_CONF_SERVER")


@contextmanager
def slurm():
    if found := foreign_configuration():
        raise SystemExit(f"This machine has a SLURM configuration ({found}), and is left alone.")
    if os.geteuid():
        raise SystemExit("Installing and starting SLURM needs root.")
    _install()
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix=_PREFIX)))
        _configure(home)
        for name in ("slurm.conf", "gres.conf"):
            (ETC / name).unlink(missing_ok=True)
            (ETC / name).symlink_to(home / name)
            stack.callback((ETC / name).unlink)
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        munge = ["munged", "-F", *(f"--{flag}={home}/munge.{end}" for flag, end in files.items())]
        daemons = [stack.enter_context(_daemon(munge, home))]
        _wait((home / "munge.sock").exists, home)
        for command in (["slurmctld", "-D", "-c"], ["slurmd", "-D", "-N", "n1"]):
            daemons.append(stack.enter_context(_daemon(command, home)))
        _wait(lambda: ask("sinfo", "-h", "-o", "%T") == ["idle"], home)
        for daemon in daemons:
            listening = [
                c for c in psutil.Process(daemon.pid).net_connections() if c.status == "LISTEN"
            ]
            assert all(ipaddress.ip_address(c.laddr.ip).is_loopback for c in listening), listening
        try:
            yield
        finally:
            ask("scancel", "--partition=main")
            _wait(lambda: not ask("squeue", "-h"), home)


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.splitlines()


def _running():
    return any(process.info["name"] == "slurmctld" for process in psutil.process_iter(["name"]))


def _install():
    if not all(map(shutil.which, ("slurmctld", "slurmd", "sbatch", "munged"))):
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        for words in (["update"], ["install", "--yes", "--no-install-recommends", *_PACKAGES]):
            subprocess.run(["apt-get", "-qq", *words], env=env, check=True)


def _configure(home):
    home.chmod(0o755)
    for name in ("state", "spool"):
        (home / name).mkdir()
    (home / "munge.key").touch(0o600)
    (home / "munge.key").write_bytes(os.urandom(1024))
    for number in range(4):  # SLURM sets CUDA_VISIBLE_DEVICES only for character devices
        os.mknod(home / f"gpu{number}", stat.S_IFCHR | 0o666, Path(os.devnull).stat().st_rdev)
    (home / "slurm.conf").write_text(_CONF.format(home=home))
    (home / "gres.conf").write_text(f"NodeName=n1 Name=gpu Type=du-mmy File={home}/gpu[0-3]\n")
    ETC.mkdir(exist_ok=True)


@contextmanager
def _daemon(command, home):
    """SLURM listens on the address of the host's name, so that must be a loopback one."""
    hosts = Path("/etc/hosts").read_text().splitlines()
    if not any(line.startswith("127.") and socket.gethostname() in line.split() for line in hosts):
        command = ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-", *command]
    with (home / "daemons.log").open("a") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        process.terminate()
        process.wait(60)


def _wait(condition, home):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, (home / "daemons.log").read_text()
        time.sleep(0.2)


def on_cluster(gpus):
    """Snakemake's arguments. This cluster keeps no accounts, so sacct would never answer."""
    profile = Path(__file__).parents[2] / "profiles/slurm"
    return [
        "--profile",
        str(profile),
        "--slurm-status-command",
        "squeue",
        "--resources",
        f"gpu={gpus}",
    ]
