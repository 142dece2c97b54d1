"""Programs for the exam. These functions are never called here: `programs` sends their source to
the sandbox, as an agent would. So they may use only NumPy, the robot, and one another."""
