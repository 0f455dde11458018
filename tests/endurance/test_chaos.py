from tests.endurance import chaos


def test_a_short_chaos_run_keeps_every_guarantee(broker, tmp_path, topic_name):
    report = chaos.run(broker, tmp_path, topic_name, seed=1, kills=8, restarts=1)
    assert (report["kills"], report["broker restarts"]) == (8, 1)
    # How many frames are published apart depends on where the kills land.
    assert report["lists checked"] > 1000
    assert report["deleted"] > 0
