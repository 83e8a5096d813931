package keyedstate

import "github.com/cockroachdb/pebble/v2/vfs"

// unsyncedFS creates files that never wait for the disk. No start reads an earlier working copy, so none has to outlast a crash.
type unsyncedFS struct{ vfs.FS }

func (fs unsyncedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return unsyncedFile{file}, nil
}

func (fs unsyncedFS) Unwrap() vfs.FS { return fs.FS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error                { return nil }
func (unsyncedFile) SyncData() error            { return nil }
func (unsyncedFile) SyncTo(int64) (bool, error) { return false, nil }
