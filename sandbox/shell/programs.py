"""Tables of particular programs and variables: their options, and what they write or run.

Lists are strings split at spaces. `-r|-R|--recursive` is one option under three names, and a
final `=` means that it takes a value. Other fields name an option by its first name.
"""

from typing import Literal, NamedTuple


class Program(NamedTuple):
    options: str = ""
    subcommands: bool = False  # its first operand is one; "NAME SUBCOMMAND" may have an entry
    aliases: str = ""  # of subcommands: `install|i`
    harmless: str = ""  # leading options that an allow rule looks past
    whole_options: bool = False  # `-delete` is one option, not six
    options_first: bool = False  # options end at the first operand
    # Which operands it writes, and with which option (else always).
    writes: Literal["", "all", "last", "rest", "second"] = ""
    writes_with: str = ""
    instead_of_first: str = ""  # options that stand in for the first operand of "rest"
    removes: bool = False  # a folder operand goes with everything in it
    outputs: str = ""  # options whose value is written
    folder: str = ""  # options whose value is the folder that it works in
    # What it runs: its operands as a command, or as shell text.
    runs: Literal["", "command", "text", "first", "shell"] = ""
    skips: int = 0  # operands that come before that command
    inert_with: str = ""  # options with which it runs nothing
    scripts: str = ""  # options whose value is shell text
    arbitrary: bool = False  # it can run any code, in a way that no rule sees


def _wrapper(options: str = "", *, skips: int = 0, inert_with: str = "") -> Program:
    return Program(options, options_first=True, runs="command", skips=skips, inert_with=inert_with)


_RECURSIVE = "-r|-R|--recursive -f|--force -v|--verbose"
_TARGET = "-t|--target-directory= -S|--suffix= -T|--no-target-directory"
_SHELL = Program("-o= -O= --rcfile|--init-file= -l|--login", runs="shell", options_first=True)
_SHELL = _SHELL._replace(harmless="-c -e -u -x -v -f -o -l --norc --noprofile", arbitrary=True)
_CHANGE = Program("-R|--recursive --reference=", writes="rest", instead_of_first="--reference")
_ANY_CODE = Program(arbitrary=True)
_GIT_OUTPUT = Program("--output= -n|--max-count= -S= -G= --grep= --author=", outputs="--output")
_NPM_ALIASES = "install|i|in|add uninstall|remove|rm|un|r run|run-script test|t exec|x publish|pub"
_NPM = Program(
    "-C|--prefix|--cwd|--dir= -w|--workspace= -F|--filter= -g|--global -s|--silent -f|--force",
    subcommands=True,
    aliases=_NPM_ALIASES,
    harmless="-C -w -F -s",
    arbitrary=True,
)
_NPX = _wrapper("-p|--package= -c|--call= -w|--workspace= -y|--yes")._replace(scripts="-c")
_RUNNER = Program(subcommands=True, arbitrary=True)

PROGRAMS: dict[str, Program] = {
    # Wrappers
    "builtin": _wrapper(),
    "busybox": _wrapper(),
    "chroot": _wrapper("--userspec= --groups=", skips=1),
    "chrt": _wrapper(skips=1),
    "command": _wrapper(inert_with="-v -V"),
    "doas": _wrapper("-u= -C="),
    "env": _wrapper("-u|--unset= -C|--chdir= -S|--split-string= -a|--argv0=")._replace(folder="-C"),
    "exec": _wrapper("-a="),
    "flock": _wrapper("-w|--timeout|--wait= -E|--conflict-exit-code=", skips=1),
    "ionice": _wrapper("-c|--class= -n|--classdata=", inert_with="-p"),
    "nice": _wrapper("-n|--adjustment="),
    "nohup": _wrapper(),
    "setsid": _wrapper(),
    "stdbuf": _wrapper("-i|--input= -o|--output= -e|--error="),
    "strace": _wrapper("-o|--output= -e= -p= -s= -u= -E= -P=")._replace(outputs="-o"),
    "sudo": _wrapper("-u|--user= -g|--group= -p|--prompt= -D|--chdir= -C= -h= -r= -t= -T= -U="),
    "taskset": _wrapper(skips=1, inert_with="-p"),
    "time": _wrapper("-f|--format= -o|--output=")._replace(outputs="-o"),
    "timeout": _wrapper("-s|--signal= -k|--kill-after=", skips=1),
    "unshare": _wrapper(),
    "xargs": _wrapper(
        "-I= -i|--replace -n|--max-args= -P|--max-procs= -L= -s|--max-chars= -d|--delimiter= -E= "
        "-a|--arg-file= --process-slot-var="
    ),
    "xvfb-run": _wrapper("-s|--server-args= -n|--server-num= -e|--error-file="),
    "npx": _NPX,
    "npm exec": _NPX,
    "pnpm exec": _NPX,
    "yarn exec": _NPX,
    "bundle exec": _wrapper(),
    "conda run": _wrapper("-n|--name= -p|--prefix= --cwd=")._replace(folder="--cwd"),
    "pipenv run": _wrapper(),
    "poetry run": _wrapper(),
    "uv run": _wrapper(
        "--with= --with-requirements= -p|--python= --extra= --group= --package= --project= "
        "--directory= --env-file= -m|--module"
    )._replace(folder="--directory"),
    # Shell text
    **dict.fromkeys(("bash", "sh", "dash", "ash", "ksh", "zsh"), _SHELL),
    "eval": Program(runs="text", options_first=True),
    "watch": Program("-n|--interval=", runs="text", options_first=True),
    "trap": Program(runs="first", options_first=True, inert_with="-l -p"),
    **dict.fromkeys(("mapfile", "readarray"), Program("-C= -c= -d= -n= -O= -s= -u=", scripts="-C")),
    "su": Program("-c|--command= -s|--shell=", scripts="-c", arbitrary=True),
    "script": Program("-c|--command=", scripts="-c", writes="all", arbitrary=True),
    # Files
    **dict.fromkeys(("chgrp", "chmod", "chown"), _CHANGE),
    "cp": Program(f"{_RECURSIVE} {_TARGET}", writes="last"),
    "install": Program(f"{_TARGET} -m|--mode= -o|--owner= -g|--group=", writes="last"),
    "ln": Program(f"{_TARGET} -s|--symbolic -f|--force", writes="last"),
    "mkdir": Program("-m|--mode= -p|--parents", writes="all"),
    "mkfifo": Program("-m|--mode=", writes="all"),
    "mv": Program(f"{_TARGET} -f|--force", writes="last", removes=True),
    "rm": Program(f"{_RECURSIVE} -d|--dir", writes="all", removes=True),
    "rmdir": Program(writes="all"),
    "rsync": Program("-e|--rsh= --exclude= --include= -f|--filter=", writes="last", scripts="-e"),
    "shred": Program("-n|--iterations= -s|--size=", writes="all"),
    "tee": Program("-a|--append", writes="all"),
    "touch": Program("-d|--date= -r|--reference= -t=", writes="all"),
    "truncate": Program("-s|--size= -r|--reference=", writes="all"),
    "unlink": Program(writes="all"),
    # Text
    "curl": Program("-o|--output= -X|--request= -d|--data= -H|--header=", outputs="-o"),
    "find": Program(whole_options=True),
    "grep": Program("-r|--recursive -e|--regexp= -f|--file= -A= -B= -C= -m|--max-count="),
    "iconv": Program("-o|--output= -f|--from-code= -t|--to-code=", outputs="-o"),
    "patch": Program("-o|--output= -i|--input= -p|--strip= -d|--directory=", outputs="-o"),
    "perl": Program(
        "-e|-E= -I= -M=", writes="rest", writes_with="-i", instead_of_first="-e", arbitrary=True
    ),
    "rg": Program("-e|--regexp= -g|--glob= --pre= --hostname-bin=", scripts="--pre --hostname-bin"),
    "sed": Program(
        "-i|--in-place -e|--expression= -f|--file= -l|--line-length= -n|--quiet|--silent",
        writes="rest",
        writes_with="-i",
        instead_of_first="-e -f",
        arbitrary=True,  # GNU sed's `e` command
    ),
    "sort": Program(
        "-o|--output= -k|--key= -t|--field-separator= -T= -S= --compress-program=",
        outputs="-o",
        scripts="--compress-program",
    ),
    "tar": Program(
        "-f|--file= -C|--directory= -I|--use-compress-program= --to-command=",
        scripts="-I --to-command",
        arbitrary=True,
    ),
    "tree": Program("-o= -L= -I= -P=", outputs="-o"),
    "uniq": Program("-f|--skip-fields= -s|--skip-chars= -w|--check-chars=", writes="second"),
    "xxd": Program("-c= -g= -l= -n= -o= -s=", writes="second"),
    "wget": Program("-O|--output-document= -o|--output-file=", outputs="-O -o"),
    # Git
    "git": Program(
        "-C= -c= --git-dir= --work-tree= --namespace= --config-env= --attr-source= "
        "-P|--no-pager -p|--paginate",
        subcommands=True,
        harmless="-C -c -P -p --git-dir --work-tree --no-optional-locks --no-replace-objects "
        "--no-advice --no-lazy-fetch --literal-pathspecs --glob-pathspecs --noglob-pathspecs "
        "--icase-pathspecs",
        folder="-C",
        arbitrary=True,
    ),
    "git branch": Program("-d|--delete -f|--force -m|--move"),
    "git checkout": Program("-f|--force -b= -B="),
    "git clean": Program("-f|--force -n|--dry-run -e|--exclude="),
    "git commit": Program("-m|--message= -F|--file= -n|--no-verify -a|--all"),
    **dict.fromkeys(("git diff", "git log", "git show"), _GIT_OUTPUT),
    "git grep": Program("-O|--open-files-in-pager= -e=", scripts="-O"),
    "git mv": Program("-f|--force", writes="last", removes=True),
    "git push": Program("-f|--force -d|--delete -u|--set-upstream -o|--push-option="),
    "git rebase": Program("-x|--exec= -i|--interactive", scripts="-x"),
    "git rm": Program("-f|--force", writes="all", removes=True),
    # Languages and their tools
    "python": Program(
        "-c= -m= -W= -X=",
        options_first=True,
        harmless="-u -B -O -q -s -b -W -X -I -E -P -v",
        arbitrary=True,
    ),
    "pip": Program(
        "-q|--quiet -v|--verbose --python= --proxy= --cache-dir= --log=",
        subcommands=True,
        harmless="-q -v --no-cache-dir --disable-pip-version-check",
        arbitrary=True,
    ),
    "pip install": Program("-e|--editable= -r|--requirement= -U|--upgrade -i|--index-url="),
    "pytest": Program(
        "-k= -m= -p= -c= -o= -W= -r= -x|--exitfirst --junitxml|--junit-xml= --basetemp= "
        "--log-file=",
        outputs="--junitxml --basetemp --log-file",
    ),
    **dict.fromkeys(("npm", "pnpm", "yarn"), _NPM),
    "cargo": _RUNNER._replace(
        options="-q|--quiet -Z= -C= --config= --color=",
        aliases="build|b check|c run|r test|t",
        harmless="-q --offline --locked --frozen --color",
    ),
    "go": _RUNNER._replace(options="-C=", harmless="-C", whole_options=True),
    "docker": _RUNNER._replace(options="-H|--host= -c|--context= --config= -l|--log-level="),
    **dict.fromkeys(("bundle", "conda", "pipenv", "poetry", "uv"), _RUNNER),
    **dict.fromkeys(("awk", "gawk", "mawk", "make", "node", "deno", "bun", "ruby"), _ANY_CODE),
    **dict.fromkeys(("php", "lua", "ssh", "vi", "vim", "source", ".", "parallel"), _ANY_CODE),
}

# Other names of a program, which deny and ask rules see through. `python3.12` needs no entry.
SAME_AS = {"py.test": "pytest", "nodejs": "node", "mamba": "conda", "micromamba": "conda"}
# Read-only in the sandbox, and on the PATH of the images that jevbox builds.
SYSTEM_FOLDERS = frozenset(
    ("/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/venv/bin")
)

FIND_RUNS = frozenset(("-exec", "-execdir", "-ok", "-okdir"))
FIND_OUTPUTS = frozenset(("-fprint", "-fprint0", "-fprintf", "-fls"))
FIND_VALUED = r"""
    -( i?(l?name|path|wholename|regex) | (x|fs|regex)?type | m(ax|in)depth | [acm](time|min)
    | [ac]?newer\w* | samefile | size | perm | user | group | [ug]id | links | inum | printf )
"""

DECLARES = frozenset(("export", "declare", "typeset", "local", "readonly"))
SETS_OPERANDS = frozenset(("read", "mapfile", "readarray", "getopts", "unset"))
PRINTS_A_NUMBER = r"""
    wc\ -[lwcm] | nproc | seq(\ \d+)+ | id\ -[ug] | date\ \+%s(%N)?
    | grep\ -c\ \w[\w.]*(\ \w[\w./-]*)?
"""

# Variables that change which program a name means, or make a program run another.
GUARDED_VARIABLES = r"""
    PATH | CDPATH | IFS | ENV | HOME | SHELL | SHELLOPTS | BASHOPTS | BASH_\w+ | PS[0-4]
    | PROMPT_COMMAND | EXECIGNORE | GLOBIGNORE | PWD | OLDPWD | XDG_CONFIG_\w+ | ZDOTDIR
    | LD_\w+ | DYLD_\w+ | GCONV_PATH | \w*PAGER | EDITOR | VISUAL | LESS(OPEN|CLOSE) | \w*ASKPASS
    | GIT_(?!AUTHOR_|COMMITTER_|TERMINAL_PROMPT|OPTIONAL_LOCKS)\w+ | RIPGREP_CONFIG_PATH
    | PYTHON(HOME|STARTUP|BREAKPOINT) | NODE_OPTIONS | PERL5(OPT|DB) | RUBYOPT | TAR_OPTIONS
    | RUSTC(_\w*WRAPPER)? | CARGO_TARGET_\w+_RUNNER | (?i:npm_config_script_shell)
"""
# Settings, of those variables or of `git -c`, that run nothing.
HARMLESS_SETTINGS = r"""
    (\w*PAGER | core\.pager | pager\.\w+)=(cat|false|)
    | (GIT_EDITOR | EDITOR | core\.editor)=(true|:)
    | (GIT_TRACE | GIT_CONFIG_NOSYSTEM)=[01] | GIT_CONFIG_(GLOBAL|SYSTEM)=/dev/null
    | PYTHONBREAKPOINT=0 | (--git-dir | GIT_DIR)=(.*/)?\.git/?
    | (?i:(color|user|advice|status|log|grep|column)\.[\w.]+ | safe\.directory
    | core\.(quotepath|autocrlf|filemode|abbrev|whitespace|ignorecase) | init\.defaultbranch
    | diff\.(noprefix|mnemonicprefix|renames|algorithm|context|colormoved) | commit\.gpgsign)=.*
"""
