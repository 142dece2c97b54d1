"""When late successes make an adaptive horizon grow."""

import pytest

from worldloom.curricula.adaptive import Adaptive, Tally


@pytest.mark.parametrize(("crowding", "grows"), [(0.4, True), (0.5, False)])
def test_crowding_is_the_share_of_late_successes_that_grows_a_horizon(crowding, grows):
    horizon = Adaptive(kind="adaptive", min=4, max=16, crowding=crowding)
    tally = Tally(episodes=40, groups=40, successes=20, late=9, cut_off=20)
    assert horizon.judge(tally, 4)[0] is grows
