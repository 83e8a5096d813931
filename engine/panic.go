package engine

import (
	"fmt"
	"runtime/debug"
)

// Panicked returns the error for a value that recover has returned. Call it in the deferred function, where the stack is still that of the panic.
func Panicked(recovered any) error {
	return fmt.Errorf("it has panicked, which is a bug: %v\n%s", recovered, debug.Stack())
}

// Contain is deferred to turn a panic into the function's error, so that it ends one job and not the process.
// The engine does so for the calls that it makes. A node does so on the goroutines that it starts, with "defer engine.Contain(&err)".
func Contain(err *error) {
	if recovered := recover(); recovered != nil {
		*err = Panicked(recovered)
	}
}
