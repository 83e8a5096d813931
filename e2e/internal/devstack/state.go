//go:build unix

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	stateDir = ".streamctl/servers"
	// lockPath is locked for as long as the supervisor lives. It is a POSIX record lock because
	// the kernel then names the holder, and that id, unlike one in a file, cannot be stale.
	// The file is never deleted, or two processes could lock two files of that name.
	lockPath = stateDir + "/lock"
	// logPath receives the supervisor's output.
	logPath = stateDir + "/supervisor.log"
	// addressesPath describes the servers once they are ready.
	addressesPath = stateDir + "/addresses"
	// dataLink points to the folder with the servers' data and logs.
	dataLink = stateDir + "/data"
)

// withLock calls do while it holds the supervisor's lock, and fails if that is taken.
func withLock(do func() error) (err error) {
	file, err := os.OpenFile(lockPath, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK}); err != nil {
		return fmt.Errorf("lock %s: %w; another up or down is under way", lockPath, err)
	}
	return do()
}

// supervisorPID returns the id of the process that holds the lock, or zero if none does.
// The holder must not call it: closing any descriptor of the file gives the lock up.
func supervisorPID() (_ int, err error) {
	file, err := os.Open(lockPath)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	lock := syscall.Flock_t{Type: syscall.F_WRLCK}
	if err := syscall.FcntlFlock(file.Fd(), syscall.F_GETLK, &lock); err != nil {
		return 0, fmt.Errorf("query %s: %w", lockPath, err)
	}
	switch {
	case lock.Type == syscall.F_UNLCK:
		return 0, nil
	case lock.Pid <= 0:
		return 0, fmt.Errorf("%s is locked from another container or machine; stop the servers there", lockPath)
	}
	return int(lock.Pid), nil
}

// clearState deletes the data of the last stack, if any is left. The caller holds the lock.
func clearState() error {
	dir, err := os.Readlink(dataLink)
	if errors.Is(err, fs.ErrNotExist) {
		return os.RemoveAll(addressesPath)
	}
	if err != nil {
		return err
	}
	if !strings.HasPrefix(filepath.Base(dir), dataDirPrefix) {
		return fmt.Errorf("%s points to %s, which devstack did not create; delete the link", dataLink, dir)
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(addressesPath), os.Remove(dataLink))
}
