package file

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// birthTime returns when f was created, in nanoseconds, or 0 if the kernel or the file system does not say.
func birthTime(f *os.File) int64 {
	var stat unix.Statx_t
	if unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return 0
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)).UnixNano()
}
