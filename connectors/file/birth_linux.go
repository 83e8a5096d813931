package file

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// birthOf returns when f was created, in nanoseconds, or 0 if the kernel or the file system does not say.
func birthOf(f *os.File) int64 { return birth(int(f.Fd()), "", unix.AT_EMPTY_PATH) }

func birthAt(path string) int64 { return birth(unix.AT_FDCWD, path, 0) }

func birth(descriptor int, path string, flags int) int64 {
	var stat unix.Statx_t
	if unix.Statx(descriptor, path, flags, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}
