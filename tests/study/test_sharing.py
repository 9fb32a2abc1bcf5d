from hypothesis import given
from hypothesis import strategies as st

from routetune.steps.plan import share_out


@given(st.integers(0, 200), st.integers(1, 40), st.integers(1, 8))
def test_jobs_hold_every_route_once_and_leave_no_slot_idle(count, per_job, slots):
    routes = [str(number) for number in range(count)]
    jobs = share_out(routes, per_job, slots)
    assert [route for job in jobs for route in job] == routes
    assert all(len(job) <= per_job for job in jobs)
    assert len(jobs) >= min(slots, count)
