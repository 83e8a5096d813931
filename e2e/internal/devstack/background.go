//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"
)

const (
	// superviseCommand is what up runs in the background. It is not for users.
	superviseCommand = "supervise"
	// readyFD is the supervisor's end of a pipe to up, on which it writes the addresses.
	readyFD = 3

	exampleCheckpoints = "pipelines/.streamctl"
	stopTimeout        = 30 * time.Second
)

var usualPorts = ports{mongo: 27017, search: 9200, kafka: 9092, postgres: 5432, markLogic: 8000}

// up leaves a supervisor running in the background and returns once its servers are ready.
func up(ctx context.Context, names []string) error {
	want, err := parseServices(names)
	if err != nil {
		return err
	}
	pid, err := supervisorPID()
	if err != nil {
		return err
	}
	if pid != 0 {
		return reportRunning()
	}
	fmt.Println(want.startingNote())
	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	supervisor, err := startSupervisor(context.WithoutCancel(ctx), names, readyWriter)
	if err := errors.Join(err, readyWriter.Close()); err != nil {
		return errors.Join(err, ready.Close())
	}
	// Only an interrupt during the start stops the supervisor: ctx also ends when up returns.
	signalled := make(chan error, 1)
	detach := context.AfterFunc(ctx, func() { signalled <- supervisor.Process.Signal(syscall.SIGTERM) })
	addresses, err := io.ReadAll(ready)
	interrupted := !detach()
	if err := errors.Join(err, ready.Close()); err != nil {
		return err
	}
	if interrupted {
		if err := errors.Join(<-signalled, supervisor.Wait()); err != nil {
			return fmt.Errorf("interrupted; the supervisor ended with %w, see %s", err, logPath)
		}
		return errors.New("interrupted")
	}
	if len(addresses) == 0 {
		exitErr := supervisor.Wait()
		log, err := os.ReadFile(logPath)
		return errors.Join(fmt.Errorf("the servers did not start (%w):\n%s", exitErr, bytes.TrimSpace(log)), err)
	}
	fmt.Printf("%sTheir data and logs are in %s.\n", addresses, dataLink)
	return nil
}

func reportRunning() error {
	addresses, err := os.ReadFile(addressesPath)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("another up or down is under way; try again when it is done")
	}
	if err != nil {
		return err
	}
	fmt.Printf("The servers are already running.\n%sTo start a different set, stop these first.\n", addresses)
	return nil
}

// startSupervisor starts a copy of this program, detached from the terminal.
func startSupervisor(ctx context.Context, names []string, ready *os.File) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(stateDir, 0o755); err != nil {
		return nil, err
	}
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, self, append([]string{superviseCommand}, names...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.ExtraFiles = []*os.File{ready}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, errors.Join(cmd.Start(), log.Close())
}

// supervise is the parent of the background servers. It runs them until ctx ends.
func supervise(ctx context.Context, names []string) error {
	want, err := parseServices(names)
	if err != nil {
		return err
	}
	// A server that inherited the pipe would keep up waiting for its end.
	syscall.CloseOnExec(readyFD)
	ready := os.NewFile(readyFD, "ready")
	return withLock(func() error {
		if err := clearState(); err != nil {
			return err
		}
		dir, err := newDataDir()
		if err != nil {
			return err
		}
		if err := os.Symlink(dir, dataLink); err != nil {
			return errors.Join(err, os.Remove(dir))
		}
		return errors.Join(serve(ctx, dir, want, ready), clearState())
	})
}

// serve starts the stack, announces it on ready, and stops it when ctx ends.
func serve(ctx context.Context, dir string, want services, ready io.WriteCloser) (err error) {
	s, err := startStack(ctx, dir, want, usualPorts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	if err := os.WriteFile(addressesPath, []byte(s.addresses()), 0o644); err != nil {
		return err
	}
	_, err = io.WriteString(ready, s.addresses())
	if err := errors.Join(err, ready.Close()); err != nil {
		return fmt.Errorf("report to up: %w", err)
	}
	<-ctx.Done()
	return nil
}

// down stops the supervisor, and with it the servers, and deletes their data.
func down(ctx context.Context) error {
	pid, err := supervisorPID()
	if err != nil {
		return err
	}
	outcome := "The servers are not running."
	if pid != 0 {
		if err := stopSupervisor(ctx, pid); err != nil {
			return err
		}
		outcome = "Stopped the servers and deleted their data."
	}
	// A supervisor that was killed has left its data behind. Without stateDir, up never ran.
	if err := withLock(clearState); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	fmt.Println(outcome)
	if _, err := os.Stat(exampleCheckpoints); err == nil {
		fmt.Printf("If %s holds positions in the deleted cluster, delete it before you run the job on a new one.\n", exampleCheckpoints)
	}
	return nil
}

// stopSupervisor returns once the process has given up its lock.
func stopSupervisor(ctx context.Context, pid int) error {
	if err := syscall.Kill(pid, syscall.SIGTERM); err != nil {
		return fmt.Errorf("stop the supervisor, process %d: %w", pid, err)
	}
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	for {
		if holder, err := supervisorPID(); err != nil || holder != pid {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for the supervisor, process %d, to stop: %w; see %s", pid, ctx.Err(), logPath)
		case <-time.After(50 * time.Millisecond):
		}
	}
}
