"""The `no_leaks` marker. In each project here, the tests whose names have `fails` must fail, and no others."""

import re

import pytest
from support import need_module, slow, soak

HEADER = """
import pytest
pytestmark = pytest.mark.no_leaks(calls=40, warmup=5)
"""


def check(project, source, *options):
    """Runs the tests in `source`, compares their outcomes with their names, and returns pytest's output."""
    file = project.write("test_it.py", source)
    file.write_text(HEADER + file.read_text())
    words = "-m", "pytest", "-rA", "--show-capture=no", "-p", "no:cacheprovider", *options
    out = project.python(*words, status=None).stdout
    outcomes = {
        test: word for word, test in re.findall(r"^(PASSED|FAILED|ERROR) test_it.py::(\S+)", out, re.M)
    }
    assert len(outcomes) == source.count("def test_"), out
    assert outcomes == {test: "FAILED" if "fails" in test.lower() else "PASSED" for test in outcomes}, out
    return out


@pytest.mark.long
def test_only_what_pytest_and_mocks_hold_is_exempt(project):
    out = check(
        project,
        """
        import io, logging, sys, types
        from unittest import mock
        NAMES = "user_properties _setattr _finalizers _report_sections tmpfile method_calls _mock_mock_calls".split()
        class Account: pass
        for name in NAMES: setattr(Account, name, [])
        def test_fails_by_any_name():
            for name in NAMES: getattr(Account, name).append(bytes(1000))

        MOCK, SEND = mock.Mock(kept=[]), mock.create_autospec(lambda message: None)
        def test_records(monkeypatch, capsys, caplog, request, record_property, tmp_path_factory):
            MOCK.send(bytes(1000)), SEND(bytes(1000)), print("x" * 999), logging.warning("%s", bytes(1000))
            record_property("a", bytes(1000)), request.node.user_properties.append(("b", bytes(1000)))
            request.node.add_report_section("call", "c", "x" * len(NAMES) * 99), request.addfinalizer([bytes(1000)].clear)
            monkeypatch.setattr(Account, "new", bytes(1000), raising=False), tmp_path_factory.mktemp("d")
        def test_fails_in_a_list_of_its_own_on_a_mock(): MOCK.kept.append(bytes(1000))

        DEEP = [[[[[[{}]]]]]]
        def test_fails_though_pytest_is_the_nearer_holder(monkeypatch):
            table = DEEP[0][0][0][0][0][0]
            monkeypatch.setitem(table, "a", 1), MOCK(table), table.update({object(): bytes(1000)})
        @pytest.fixture
        def pool(): return []
        def test_fails_in_a_fixture_on_request(request): request.getfixturevalue("pool").append(bytes(1000))
        class TestOwn:
            def test_fails_on_self(self): self.user_properties = getattr(self, "user_properties", None), bytes(1000)
        """,
    )
    for holder in (
        "test_it.Account.user_properties",
        "test_it.Account.tmpfile",
        "<fixtures>.pool",
        "test_it.DEEP",
    ):
        assert f"held by {holder}" in out
    assert out.count("held by test_it.Account.") == 7


@pytest.mark.long
def test_a_test_that_does_not_pass_when_repeated_fails(project):
    out = check(
        project,
        """
        import unittest
        SEEN = set()
        def is_again(key): return key in SEEN or SEEN.add(key)
        class Case(unittest.TestCase):
            def test_fails_to_assert(self): self.assertFalse(is_again(1))
            def test_fails_with_an_error(self): is_again(2) and {}["missing"]
            def test_fails_in_a_subtest(self):
                with self.subTest(): self.assertFalse(is_again(3))
            def test_fails_in_a_cleanup(self): self.addCleanup(self.assertFalse, is_again(4))
            def test_fails_through_pytest(self): is_again(5) and pytest.fail("again")
            def test_fails_by_skipping(self): is_again(6) and self.skipTest("again")
        class SetUp(unittest.TestCase):
            def setUp(self): assert not is_again(7)
            def test_fails(self): pass
        class TearDown(unittest.TestCase):
            def tearDown(self): assert not is_again(8)
            def test_fails(self): pass
        class Async(unittest.IsolatedAsyncioTestCase):
            async def test_fails(self): assert not is_again(9)
            async def test_passes(self): pass
        def test_fails_plainly(): assert not is_again(10)
        def test_fails_by_skipping_plainly(): is_again(11) and pytest.skip("again")
        class Prepared(unittest.TestCase):
            @pytest.fixture(autouse=True)
            def give(self): self.given = 1
            def test_has_what_a_fixture_gave(self):
                assert self.given == 1 and not hasattr(self, "used")
                self.used = True
            def test_fails_at_once(self): self.fail("in its first run")
        """,
    )
    assert len(re.findall("^E +This test passed once", out, re.M)) == 9
    assert len(re.findall("^no_leaks.* gave up when called again", out, re.M)) == 2


@pytest.mark.long
def test_native_memory_counts_unless_it_is_switched_off(project):
    out = check(
        project,
        """
        import ctypes, sqlite3
        LIBC, DATABASE = ctypes.CDLL(None), sqlite3.connect(":memory:")
        LIBC.strdup.restype, LIBC.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
        def test_fails_without_free(): LIBC.strdup(b"x" * 1000)
        DATABASE.execute("create table t(a)")
        def test_fails_beside_weak_references(): DATABASE.execute("insert into t values(randomblob(10000))")
        def test_frees(): LIBC.free(LIBC.strdup(b"x" * 1000))
        @pytest.mark.no_leaks(calls=40, native=False)
        def test_switched_off(): LIBC.strdup(b"x" * 1000)
        """,
    )
    assert "<malloc>" in out


@pytest.mark.long
@pytest.mark.parametrize("capture", ["fd", pytest.param("sys", marks=soak), pytest.param("no", marks=soak)])
def test_ordinary_uses_of_c_libraries_are_no_leaks(project, capture):
    need_module("numpy")
    check(
        project,
        """
        import asyncio, decimal, hashlib, logging, re, sqlite3, ssl, subprocess, threading, zlib, numpy
        from concurrent.futures import ThreadPoolExecutor
        def test_sqlite():
            database = sqlite3.connect(":memory:")
            database.execute("create table t as select randomblob(100000)"), database.close()
        def test_ssl():
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            with pytest.raises(ssl.SSLWantReadError):
                context.wrap_bio(ssl.MemoryBIO(), ssl.MemoryBIO(), server_hostname="a.test").do_handshake()
        def test_numpy(): numpy.linalg.inv(numpy.eye(30) @ numpy.eye(30)), numpy.fft.fft(numpy.arange(64.0))
        def test_text(): re.sub("a+", "b", "caat"), decimal.Decimal(2).sqrt(), hashlib.sha256(zlib.compress(b"a"))
        def test_threads():
            thread = threading.Thread(target=decimal.getcontext); thread.start(); thread.join()
            with ThreadPoolExecutor(2) as pool: list(pool.map(str, range(4)))
        def test_subprocess(): subprocess.run(["true"], capture_output=True)
        def test_output(): logging.getLogger("shop").error("a %s", [1]), print("b" * len(__name__))
        def test_asyncio(): asyncio.run(asyncio.sleep(0))
        """,
        f"--capture={capture}",
    )


@slow
def test_captured_logs_are_no_leak_and_are_kept(project):
    check(
        project,
        """
        import logging
        def test_logs(caplog):
            is_first = not caplog.records
            logging.warning("first" if is_first else "x" * 999)
            assert "first" in caplog.text
        """,
    )
