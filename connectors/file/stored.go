package file

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"slices"

	"streamctl/checkpoint/versioned"
)

const positionVersion = 2

// storedSplit is what a checkpoint holds for one path.
type storedSplit struct {
	Version int `json:"version"`
	// Place is the absolute path, by which another spelling of it is known.
	Place string `json:"place,omitzero"`
	// Followed is sourceConfig.followed of the run that stored this. Unless it is zero,
	// Files has all the rotated files that the path had then.
	Followed uint32 `json:"followed,omitzero"`
	// Generations is the number of the next file.
	Generations uint32 `json:"generations"`
	// Files are in the order in which they are read.
	Files []*trackedFile `json:"files"`
}

// decodeSplit also reads format 1, which is one position and says nothing of which file it is in.
func decodeSplit(stored []byte) (s storedSplit, err error) {
	if stored == nil {
		return storedSplit{Version: positionVersion}, nil
	}
	err = versioned.DecodeRange("position", stored, 1, positionVersion, &s)
	if err == nil && s.Version == 1 {
		only := new(trackedFile)
		err = json.Unmarshal(stored, &only.position)
		s = storedSplit{Version: positionVersion, Generations: only.Generation + 1, Files: []*trackedFile{only}}
	}
	if err == nil && slices.ContainsFunc(s.Files, func(f *trackedFile) bool { return f == nil || min(f.Read.Length, f.Head.Length, f.Opening.Length) < 0 }) {
		err = fmt.Errorf("the stored position is %w", versioned.ErrDamaged)
	}
	return s, orReset(err)
}

// orReset adds the way out to an error about what a checkpoint holds, which may be nil.
func orReset(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w; to start over, use streamctl checkpoint reset", err)
}

// latest returns the newest of the files that are read, or nil.
func (s *storedSplit) latest() *trackedFile {
	for _, f := range slices.Backward(s.Files) {
		if f.Role == roleRead {
			return f
		}
	}
	return nil
}

// unreadRotated counts the files before the latest that have not been read to their end.
func (s *storedSplit) unreadRotated() (n int) {
	latest := s.latest()
	for _, f := range s.Files {
		if f != latest && f.Role == roleRead && !f.AtEnd && !f.Gone {
			n++
		}
	}
	return n
}

// followed returns a checksum of the paths that are followed, or zero if none is.
func (c *sourceConfig) followed() (sum uint32) {
	if !c.Follow {
		return 0
	}
	for _, p := range c.Paths {
		sum = crc32.Update(sum, castagnoli, []byte(p.Given+"\x00"))
	}
	return max(sum, 1)
}
