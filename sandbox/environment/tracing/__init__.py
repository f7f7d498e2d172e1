"""Which of a project's files a set-up would execute or obey. Start at `tracer`."""
