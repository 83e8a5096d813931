//go:build unix && !linux

package file

import "os"

// birthOf returns 0: these systems have no common way to tell when a file was created.
func birthOf(*os.File) int64 { return 0 }

func birthAt(string) int64 { return 0 }
