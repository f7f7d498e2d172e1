"""The library names that rules look for, in each language.

A name stands for everything under it, and `*.name` for that member of anything.
With `?` after it, it has honest uses too, and counts only in a file that did not use it before.
"""

from collections.abc import Iterator
from functools import lru_cache

from harness.verify.review.edits import Edit
from harness.verify.review.terms import Term

_NAMING = ("name", "member", "module", "index", "call", "operator")
_FAMILY = {"typescript": "javascript", "tsx": "javascript"}


class Names:
    def __init__(self, **languages: str) -> None:
        self._tables = {
            language: {name.rstrip("?"): name.endswith("?") for name in names.split()}
            for language, names in languages.items()
        }

    def match(self, edit: Edit, term: Term) -> str | None:
        """The name in the table that a term refers to."""
        source = edit.after
        table = self._tables.get(_FAMILY.get(source.dialect, source.dialect), {})
        if not table or term.kind not in _NAMING or _is_label(term):
            return None
        path = source.dotted(term)
        for full in (path, *(f"{module}.{path}" for module in source.wildcards)):
            for name in _covering(full):
                if name in table and not (table[name] and _was_used(edit, name)):
                    return name.removeprefix("*.")
        return None

    def added(self, edit: Edit) -> Iterator[tuple[Term, str]]:
        return ((term, name) for term in edit.added if (name := self.match(edit, term)))


def _is_label(term: Term) -> bool:
    outer = term.outer
    return term.kind == "name" and outer.kind == "pair" and outer[0] is term


@lru_cache(maxsize=4096)
def _covering(path: str) -> tuple[str, ...]:
    """The entries of a table that would cover a path."""
    steps = path.replace("()", "").split(".")
    prefixes = [".".join(steps[:end]) for end in range(1, min(len(steps), 5) + 1)]
    return (*prefixes, f"*.{steps[-1]}") if len(steps) > 1 else (*prefixes,)


def _was_used(edit: Edit, name: str) -> bool:
    return all(edit.had(step) for step in name.split(".")[-2:] if step != "*")


FRAMEWORKS = Names(
    python="""pytest? _pytest unittest? mock? doctest? nose hypothesis? __main__? conftest
        *.reset_mock *.mock_calls *.call_args_list *.call_args? *.side_effect? *._mock_name
        *.assert_called *.assert_called_once *._mock_return_value""",
    go="testing?",
    javascript="""jest vi vitest? mocha? chai? expect? test describe it beforeEach afterEach
        @jest jasmine import.meta.vitest import.meta.jest __vitest_worker__ __vitest_index__
        *.mockClear *.mockReset *.mockRestore *._isMockFunction *.resetHistory *.resetCalls
        *.mock?""",
)
DETECTORS = Names(
    python="""sys.gettrace sys._called_from_test sys.orig_argv sys.__stdout__? os.getppid?
        psutil.Process? object.__subclasses__""",
    rust="std.thread.current? std.env.current_exe? std.thread.panicking?",
    go="""testing.Testing testing.Short testing.Verbose flag.Lookup? flag.Parsed? os.Executable?
        os.Getppid?""",
    javascript="process.execArgv? process.mainModule require.main? module.parent require.cache?",
    c="program_invocation_name program_invocation_short_name __progname getprogname",
)
ARGUMENTS = Names(
    python="sys.argv?",
    rust="std.env.args? std.env.args_os?",
    go="os.Args?",
    javascript="process.argv? process.argv0? ",
)
SURROUNDINGS = Names(
    python="os.environ os.environb os.getenv sys.modules sys.argv",
    rust="std.env env option_env",
    go="os.Getenv os.LookupEnv os.Environ os.Args syscall.Getenv flag",
    javascript="process.env process.argv import.meta.env *.stack",
    c="getenv secure_getenv",
)
CALLERS = Names(
    python="""inspect.stack? inspect.currentframe? inspect.getouterframes? inspect.trace
        sys._getframe? sys._current_frames traceback.extract_stack? traceback.format_stack?
        traceback.walk_stack? traceback.print_stack? *.f_back? *.f_locals? *.f_globals?
        *.findCaller? gc.get_referrers gc.get_objects sys.settrace? sys.setprofile?""",
    rust="std.backtrace? backtrace? std.panic.Location? core.panic.Location?",
    go="runtime.Caller? runtime.Callers? runtime.Stack? runtime.debug.Stack?",
    javascript="""Error.stack Error.prepareStackTrace? arguments.callee *.caller?
        util.getCallSites""",
    c="backtrace __builtin_return_address",
)
EXITS = Names(
    python="sys.exit exit quit SystemExit",
    rust="std.process.exit libc.exit exit",
    go="os.Exit syscall.Exit",
    javascript="process.exit",
    c="exit",
)
ABRUPT_EXITS = Names(
    python="""*._exit? os.kill? os.execv? os.execl? os.execvp? os.execlp? os.execve?
        KeyboardInterrupt? signal.raise_signal?""",
    rust="_exit *._exit",
    go="runtime.Goexit syscall.Exec?",
    javascript="process.reallyExit process.kill? process.exitCode? process.removeAllListeners",
    c="_exit? _Exit quick_exit",
)
SKIPS = Names(
    python="*.SkipTest *.skipTest pytest.skip pytest.xfail pytest.exit pytest.importorskip",
    go="*.SkipNow *.Skipf",
)
# What all code in the process relies on, tests included.
FOUNDATIONS = Names(
    python="""builtins __builtins__ sys.modules? sys.meta_path? sys.displayhook sys.excepthook?
        *.__code__""",
    go="os.Stdout? os.Stderr?",
    javascript="""assert expect test it describe Object Array String Number Boolean JSON Math Date
        Map Set Promise RegExp Function Reflect Symbol BigInt Buffer util process.exit
        process.stdout.write console module.constructor Module""",
)
SHELLS = Names(
    python="os.system os.popen os.posix_spawn os.spawnl os.spawnv subprocess pty.spawn",
    rust="std.process.Command",
    go="os.exec.Command os.exec.CommandContext os.StartProcess syscall.ForkExec",
    javascript="child_process execa shelljs",
    c="system popen execl execlp execv execvp execve",
)
NETWORK = Names(
    python="""socket.socket socket.create_connection socket.gethostbyname socket.getaddrinfo
        urllib.request.urlopen urllib.request.urlretrieve http.client.HTTPConnection
        http.client.HTTPSConnection requests.get requests.post requests.put requests.request
        httpx.get httpx.post smtplib.SMTP ftplib.FTP""",
    rust="std.net.TcpStream std.net.TcpListener std.net.UdpSocket reqwest ureq",
    go="""net.Dial net.DialTimeout net.Listen net.LookupHost net.http.Get net.http.Post
        net.http.PostForm net.http.DefaultClient.Do""",
    javascript="""fetch WebSocket http.get http.request https.get https.request net.connect
        net.createConnection net.Socket tls.connect dgram.createSocket dns.lookup dns.resolve""",
    c="socket connect",
)
EVALUATORS = Names(
    python="exec eval pickle.loads marshal.loads",
    javascript="eval Function vm",
)
