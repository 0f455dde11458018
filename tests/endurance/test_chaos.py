from tests.endurance import chaos


def test_a_short_chaos_run_keeps_every_guarantee(broker, tmp_path, topic_name):
    report = chaos.run(broker, tmp_path, topic_name, seed=1, kills=6, restarts=1)
    assert (report["kills"], report["broker restarts"]) == (6, 1)
    assert report["frame records checked"] >= 6
    assert report["deleted"] > 0
