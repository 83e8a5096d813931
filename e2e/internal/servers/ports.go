//go:build unix

package servers

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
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

// issuedPorts holds every port that pickPort has tried: one that looks free may belong to a
// server that has not bound it yet.
var issuedPorts sync.Map

// pickPort returns fixed if it is free or, if fixed is zero, any free port.
func pickPort(ctx context.Context, fixed int) (int, error) {
	if fixed != 0 {
		return fixed, checkPort(ctx, fixed)
	}
	for _, offset := range rand.Perm(portCount) {
		port := firstPort + offset
		if _, issued := issuedPorts.LoadOrStore(port, struct{}{}); issued {
			continue
		}
		if err := checkPort(ctx, port); !errors.Is(err, ErrPortBusy) {
			return port, err
		}
	}
	return 0, fmt.Errorf("no free port from %d to %d", firstPort, firstPort+portCount-1)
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
