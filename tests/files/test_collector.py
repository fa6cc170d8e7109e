import gc

from zarrtrail.files.collector import SELDOM, collecting_as_usual, collecting_seldom


def test_the_users_code_and_the_engine_keep_their_own_threshold():
    usual = gc.get_threshold()
    with collecting_seldom():
        assert gc.get_threshold()[0] == SELDOM
        with collecting_as_usual():
            assert gc.get_threshold() == usual
        assert gc.get_threshold()[0] == SELDOM
    assert gc.get_threshold() == usual
