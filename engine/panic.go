package engine

import (
	"fmt"
	"runtime/debug"
)

// Panicked returns the error for a value that recover has returned. Call it in the deferred function, where the stack is still that of the panic.
func Panicked(recovered any) error {
	return fmt.Errorf("it has panicked, which is a bug: %v\n%s", recovered, debug.Stack())
}

// Contain makes a panic end the task's job, with the node's name, and not the process. The engine does so for the
// calls that it makes. A node does so for each goroutine of its own, by beginning it with "defer task.Contain()".
func (t *Task) Contain() {
	if t.Fail == nil {
		return
	}
	if recovered := recover(); recovered != nil {
		t.Fail(Panicked(recovered))
	}
}
