//go:build unix

package file

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// tryLock takes an advisory lock that lasts until f is closed. It reports false if somebody else holds it.
func tryLock(f *os.File) (bool, error) {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, err
}

func stampOf(f *os.File) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Fstat(int(f.Fd()), &stat)
	return newStamp(&stat, birthOf(f)), err
}

// stampAt fails with fs.ErrNotExist unless path leads to a regular file.
func stampAt(path string) (stamp, error) {
	var stat unix.Stat_t
	err := unix.Stat(path, &stat)
	for errors.Is(err, unix.EINTR) {
		err = unix.Stat(path, &stat)
	}
	if errors.Is(err, unix.ENOTDIR) || err == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		err = fs.ErrNotExist
	}
	if err != nil {
		return stamp{}, &fs.PathError{Op: "stat", Path: path, Err: err}
	}
	return newStamp(&stat, birthAt(path)), nil
}

func newStamp(stat *unix.Stat_t, born int64) stamp {
	return stamp{
		identity: identity{Inode: stat.Ino, Born: born}, Size: stat.Size, Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano(),
		device: uint64(stat.Dev), //nolint:unconvert // Its type differs between systems.
	}
}

// spareDescriptors returns how many files a source may keep open between their turns.
func spareDescriptors() int {
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int(min(limit.Cur/16, 256))
}
