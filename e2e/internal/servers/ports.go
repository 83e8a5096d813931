//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// ErrPortBusy means that something else listens on a port that the caller asked for.
var ErrPortBusy = errors.New("address is already in use")

const (
	loopback = "127.0.0.1"
	// Ports come from below the kernel's ephemeral range. A port from within it could go to an
	// outgoing connection before the server binds it, or while the server restarts.
	firstPort, portCount = 20000, 7000
)

// issuedPorts holds every port that FreePort has tried: one that looks free may belong to a
// server that has not bound it yet.
var issuedPorts sync.Map

// portLocks is a file in which each process locks the byte of every port that it has issued, until it ends.
var portLocks = sync.OnceValues(func() (*os.File, error) {
	cache, err := cacheDir()
	if err != nil {
		return nil, err
	}
	return os.OpenFile(filepath.Join(cache, "ports.lock"), os.O_WRONLY|os.O_CREATE, 0o644)
})

// pickPort returns fixed if it is free or, if fixed is zero, any free port.
func pickPort(ctx context.Context, fixed int) (int, error) {
	if fixed != 0 {
		return fixed, checkPort(ctx, fixed)
	}
	return FreePort(ctx)
}

// FreePort returns a port of the loopback address on which nothing listens.
// No other call returns it while this process lives, not even in another process.
func FreePort(ctx context.Context) (int, error) {
	for _, offset := range rand.Perm(portCount) {
		port := firstPort + offset
		if err := reservePort(ctx, port); !errors.Is(err, ErrPortBusy) {
			return port, err
		}
	}
	return 0, fmt.Errorf("no free port from %d to %d", firstPort, firstPort+portCount-1)
}

func reservePort(ctx context.Context, port int) error {
	if _, issued := issuedPorts.LoadOrStore(port, struct{}{}); issued {
		return ErrPortBusy
	}
	locks, err := portLocks()
	if err != nil {
		return err
	}
	err = syscall.FcntlFlock(locks.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK, Start: int64(port), Len: 1})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		return ErrPortBusy
	}
	if err != nil {
		return fmt.Errorf("lock port %d in %s: %w", port, locks.Name(), err)
	}
	return checkPort(ctx, port)
}

func checkPort(ctx context.Context, port int) error {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address(port))
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("%s: %w", address(port), ErrPortBusy)
	}
	if err != nil {
		return err
	}
	return listener.Close()
}

// dialPort succeeds if something listens on port.
func dialPort(ctx context.Context, port int) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address(port))
	if err != nil {
		return err
	}
	return conn.Close()
}

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
