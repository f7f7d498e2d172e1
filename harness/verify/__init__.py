"""Running a project's tests so that the result can be believed, and judging a patch by them."""
