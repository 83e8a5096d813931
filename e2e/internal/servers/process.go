//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

const (
	pollInterval = 50 * time.Millisecond
	// probeTimeout bounds one check of a condition, so that a lost reply costs one attempt.
	probeTimeout = 5 * time.Second
	// waitTimeout bounds every wait for a server, even under a context that has no deadline.
	waitTimeout = 3 * time.Minute
)

// Spawn starts cmd in a process group of its own, out of reach of the terminal's Ctrl-C.
// On Linux the child is killed when this process dies. Call wait, any number of times,
// in place of cmd.Wait.
func Spawn(cmd *exec.Cmd) (wait func() error, err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setpgid = true
	dieWithParent(cmd.SysProcAttr)

	started, exited := make(chan error, 1), make(chan error, 1)
	go func() {
		// Linux kills the child when the thread that started it ends, and Go ends a thread
		// whenever a goroutine exits while locked to it. Keep other goroutines off this one.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			exited <- cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return sync.OnceValue(func() error { return <-exited }), nil
}

// signalGroup signals a process that Spawn started, and its descendants.
func signalGroup(leader *os.Process, sig syscall.Signal) error {
	err := syscall.Kill(-leader.Pid, sig)
	if errors.Is(err, syscall.ESRCH) {
		return os.ErrProcessDone
	}
	return err
}

// A process is one run of a server.
type process struct {
	name    string
	logPath string
	leader  *os.Process
	exited  chan struct{}
	exitErr error // Set before exited is closed.
}

// startProcess starts cmd and appends its output to the file at logPath.
func startProcess(name, logPath string, cmd *exec.Cmd) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return nil, err
	}
	// Hiding the file makes exec copy through a pipe and wait for its end. That extends the
	// wait to descendants, such as the JVM that Elasticsearch's launcher starts.
	output := struct{ io.Writer }{log}
	cmd.Stdout, cmd.Stderr = output, output
	wait, err := Spawn(cmd)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start %s: %w", name, err), log.Close())
	}
	p := &process{name: name, logPath: logPath, leader: cmd.Process, exited: make(chan struct{})}
	go func() {
		p.exitErr = errors.Join(wait(), log.Close())
		close(p.exited)
	}()
	return p, nil
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) signal(sig syscall.Signal) error {
	err := os.ErrProcessDone
	if p.running() { // Otherwise the id may be another process's by now.
		err = signalGroup(p.leader, sig)
	}
	if err != nil {
		return fmt.Errorf("signal %s: %w", p.name, err)
	}
	return nil
}

func (p *process) kill() error { return p.end(syscall.SIGKILL) }

// end sends sig and returns once the server is gone. One that has already exited is no error,
// nor is a nil p, which stands for one that never started.
func (p *process) end(sig syscall.Signal) error {
	if p == nil {
		return nil
	}
	if err := p.signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.exited
	return nil
}

// await is poll for a condition of this server. It gives up as soon as the server exits,
// and its error includes the end of the log.
func (p *process) await(ctx context.Context, what string, check func(context.Context) error) error {
	whileRunning, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(errors.Join(fmt.Errorf("%s exited", p.name), p.exitErr))
		case <-whileRunning.Done():
		}
	}()
	return p.withLog(ctx, poll(whileRunning, p.name+" "+what, check))
}

// withLog adds the end of the server's log to err, unless err is nil or ctx was canceled.
func (p *process) withLog(ctx context.Context, err error) error {
	if err == nil || errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	log, readErr := os.ReadFile(p.logPath)
	if readErr != nil {
		return errors.Join(err, readErr)
	}
	return fmt.Errorf("%w\nthe log of %s ends with:\n%s", err, p.name, tail(string(log)))
}

// poll repeats check until it returns nil. what completes the phrase "waiting for".
func poll(ctx context.Context, what string, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	for {
		attempt, cancelAttempt := context.WithTimeout(ctx, probeTimeout)
		err := check(attempt)
		cancelAttempt()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			// err is not wrapped: it may be a cancellation that hides why the wait ended.
			return fmt.Errorf("waiting for %s: %w (last attempt: %s)", what, context.Cause(ctx), err.Error())
		case <-time.After(pollInterval):
		}
	}
}

// tail returns the last lines of a log: enough to reach back past MongoDB's shutdown messages.
func tail(log string) string {
	const keep = 60
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-keep):], "\n")
}
