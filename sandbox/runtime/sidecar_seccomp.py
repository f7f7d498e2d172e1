"""The system calls that a sidecar may make: what a server needs, of those that Docker allows.

It shares the sandbox's abstract unix sockets, so a command could send it a descriptor for the
stage, and have it write there during an audit. Only `recvmsg`, `recvmmsg` and io_uring can receive
one, and they are left out.
"""

import json

_CALLS = """
accept accept4 access alarm arch_prctl bind brk capget chdir chmod chown clock_getres clock_gettime
clock_nanosleep close close_range connect copy_file_range creat dup dup2 dup3 epoll_create
epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2 execve execveat exit
exit_group faccessat faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchown fchownat fcntl
fdatasync fgetxattr flock fork fstat fstatfs fsync ftruncate futex get_robust_list getcpu getcwd
getdents getdents64 getegid geteuid getgid getgroups getitimer getpeername getpgid getpgrp getpid
getppid getpriority getrandom getresgid getresuid getrlimit getrusage getsid getsockname getsockopt
gettid gettimeofday getuid getxattr io_cancel io_destroy io_getevents io_setup io_submit ioctl kill
lchown lgetxattr link linkat listen lseek lstat madvise membarrier memfd_create mincore mkdir
mkdirat mknod mknodat mlock mlockall mmap mprotect mremap msync munlock munlockall munmap nanosleep
newfstatat open openat pause pipe pipe2 poll ppoll prctl pread64 preadv preadv2 prlimit64 pselect6
pwrite64 pwritev pwritev2 read readahead readlink readlinkat readv recvfrom rename renameat
renameat2 restart_syscall rmdir rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigreturn
rt_sigsuspend rt_sigtimedwait sched_get_priority_max sched_get_priority_min sched_getaffinity
sched_getparam sched_getscheduler sched_setaffinity sched_yield select semctl semget semop
semtimedop sendfile sendmsg sendto set_robust_list set_tid_address setgid setgroups setitimer
setpgid setpriority setresgid setresuid setrlimit setsid setsockopt setuid shmat shmctl shmdt shmget
shutdown sigaltstack signalfd signalfd4 socketpair stat statfs statx symlink symlinkat
sync_file_range syncfs sysinfo tgkill time timer_create timer_delete timer_gettime timer_settime
timerfd_create timerfd_gettime timerfd_settime times tkill truncate umask uname unlink unlinkat
utime utimensat utimes vfork wait4 waitid write writev
"""
_NEW_NAMESPACES = 0x7E020000  # the flags of `clone`
_FAMILIES = (1, 2, 10)  # unix, IPv4 and IPv6
_ENOSYS = 38  # on which a C library tries an older call


def _allow(names: str, **first_argument: int | str) -> dict[str, object]:
    arguments = [{"index": 0, **first_argument}] if first_argument else []
    return {"names": names.split(), "action": "SCMP_ACT_ALLOW", "args": arguments}


PROFILE = json.dumps(
    {
        "defaultAction": "SCMP_ACT_ERRNO",
        "defaultErrnoRet": _ENOSYS,
        "syscalls": [
            _allow(_CALLS),
            # Docker 20.10 ignores `defaultErrnoRet`.
            {"names": ["clone3"], "action": "SCMP_ACT_ERRNO", "errnoRet": _ENOSYS},
            _allow("clone", op="SCMP_CMP_MASKED_EQ", value=_NEW_NAMESPACES, valueTwo=0),
            *(_allow("socket", op="SCMP_CMP_EQ", value=family) for family in _FAMILIES),
        ],
    }
)
