//go:build unix && !linux

package file

import "os"

// birthTime returns 0: these systems have no common way to tell when a file was created.
func birthTime(*os.File) int64 { return 0 }
