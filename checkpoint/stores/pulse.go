package stores

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"streamctl/checkpoint"
	"streamctl/internal/objects"
	"streamctl/internal/retry"
)

// released is the content of a pulse file once its owner has let go. Before, it is a count.
const released = "released"

// startPulse shows other processes that an owner lives. release stops
// that and says so, which spares the next owner the wait.
func (a *claims) startPulse(owners folder, name string) (release func()) {
	write := func(content string) error {
		// Stopping must not cut a write short, or it could arrive after the last one.
		ctx, cancel := context.WithTimeout(context.Background(), a.lapse)
		defer cancel()
		return owners.Replace(ctx, name, []byte(content))
	}
	ctx, stop := context.WithCancel(context.Background())
	var beating sync.WaitGroup
	beating.Go(func() {
		backoff := retry.New(a.log, "renewing the lock of the checkpoint store")
		for count, pause := 1, a.beat; retry.Sleep(ctx, pause) == nil; count++ {
			if err := write(strconv.Itoa(count)); err == nil {
				backoff.Succeeded()
				pause = a.beat
			} else if pause = 0; backoff.Wait(ctx, err) != nil {
				return
			}
		}
	})
	return func() {
		stop()
		beating.Wait()
		if err := write(released); err != nil {
			a.log.Warn("the lock of the checkpoint store was not released; it lapses by itself", "after", a.lapse, "error", err)
		}
	}
}

// awaitVacancy returns nil once an owner has let go, died or fallen silent, and ErrLocked once it shows life.
func (a *claims) awaitVacancy(ctx context.Context, owners folder, owner int64) error {
	name := numbered(claimPrefix, owner)
	data, err := objects.Get(ctx, owners, name)
	if errors.Is(err, fs.ErrNotExist) {
		return checkpoint.ErrLocked // Only a later owner deletes a claim.
	}
	if err != nil {
		return err
	}
	holder, err := decode[claim](data)
	switch {
	case errors.Is(err, checkpoint.ErrDamaged):
		holder = new(claim) // Its pulse cannot be found, so it lapses.
	case err != nil:
		return fmt.Errorf("%s is %w", owners.path(name), err)
	case holder.Author == a.self, holder.Process.isGone():
		return nil
	}
	read := func() (string, error) {
		content, err := objects.Get(ctx, owners, signed(pulsePrefix, owner, holder.Token))
		return string(content), unlessMissing(err)
	}
	first, err := read()
	if err != nil || first == released {
		return err
	}
	a.log.Info("waiting to see whether the last owner of the checkpoint store still runs", "owner", holder.Process.String(), "at_most", a.lapse)
	for deadline, lapsed := time.Now().Add(a.lapse), false; !lapsed; {
		if err := retry.Sleep(ctx, a.beat/4); err != nil {
			return err
		}
		lapsed = time.Now().After(deadline)
		switch now, err := read(); {
		case err != nil, now == released:
			return err
		case now != first:
			return fmt.Errorf("%w (%s)", checkpoint.ErrLocked, holder.Process)
		}
	}
	return nil
}

// process says who made a claim.
type process struct {
	Host string `json:"host,omitempty"`
	ID   int    `json:"id"`
	// Table is the same for processes that can see each other by their ids. It is empty if unknown.
	Table string `json:"table,omitempty"`
}

// thisProcess leaves out what the system does not tell, which costs a successor only time.
var thisProcess = sync.OnceValue(func() process {
	p := process{ID: os.Getpid()}
	if host, err := os.Hostname(); err == nil {
		p.Host = host
	}
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/pid")
	if bootErr == nil && namespaceErr == nil {
		p.Table = strings.TrimSpace(string(boot)) + " " + namespace
	}
	return p
})

func (p process) String() string { return fmt.Sprintf("process %d on %s", p.ID, p.Host) }

// isGone reports whether the process ran beside this one and has ended.
func (p process) isGone() bool {
	if self := thisProcess(); p.Table == "" || p.Table != self.Table || p.Host != self.Host {
		return false
	}
	found, err := os.FindProcess(p.ID)
	if err != nil {
		return false
	}
	gone := errors.Is(found.Signal(syscall.Signal(0)), os.ErrProcessDone)
	return found.Release() == nil && gone
}
