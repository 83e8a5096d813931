package file

import (
	"errors"
	"io/fs"
	"math"
	"os"

	"golang.org/x/sys/windows"
)

// tryLock takes a lock that lasts until f is closed. It reports false if somebody else holds it.
func tryLock(f *os.File) (bool, error) {
	// Windows keeps readers out of a locked range, so lock a byte that no file reaches.
	beyondData := windows.Overlapped{OffsetHigh: math.MaxInt32}
	err := windows.LockFileEx(windows.Handle(f.Fd()), windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &beyondData)
	if errors.Is(err, windows.ERROR_LOCK_VIOLATION) {
		return false, nil
	}
	return err == nil, err
}

func stampOf(f *os.File) (stamp, error) {
	var info windows.ByHandleFileInformation
	err := windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info)
	if err == nil && info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0 {
		err = fs.ErrNotExist
	}
	return stamp{
		identity: identity{Inode: uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow), Born: info.CreationTime.Nanoseconds()},
		Size:     int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow), Modified: info.LastWriteTime.Nanoseconds(),
		device: uint64(info.VolumeSerialNumber),
	}, err
}

// stampAt fails with fs.ErrNotExist unless path leads to a regular file.
func stampAt(path string) (stamp, error) {
	f, err := os.Open(path)
	if err != nil {
		return stamp{}, err
	}
	s, err := stampOf(f)
	return s, errors.Join(err, f.Close())
}

// spareDescriptors returns 0, because an open file could not be rotated.
func spareDescriptors() int { return 0 }
