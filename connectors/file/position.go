package file

import (
	"encoding/json"
	"errors"
	"fmt"
)

const positionVersion = 1

// position is the stored form of how far a split has been read. It holds all
// that is needed to go on from the middle of the file.
type position struct {
	Version int `json:"version"`
	// Generation counts the files that had this path before, or the earlier runs on standard input.
	Generation uint32 `json:"generation,omitzero"`
	// Read covers the bytes that are done with. Reading goes on at its length.
	Read fingerprint `json:"read"`
	// Unended, if set, reaches beyond Read over a record that was emitted although
	// only the end of the file ended it. That record may yet grow.
	Unended fingerprint `json:"unended,omitzero"`
	// Lines and Records count what is within Read.
	Lines   uint64 `json:"lines"`
	Records uint64 `json:"records"`
	// AtEnd says that the file was not known to hold more.
	AtEnd bool `json:"at_end,omitzero"`

	Format   format   `json:"format"`
	Encoding encoding `json:"encoding,omitzero"`
	// BareCR says that a carriage return alone ends a line.
	BareCR    bool      `json:"bare_cr,omitzero"`
	Phase     jsonPhase `json:"phase,omitzero"`
	Delimiter delimiter `json:"delimiter,omitzero"`
	Columns   []string  `json:"columns,omitzero"`
}

func startOf(f format, generation uint32) position {
	return position{Version: positionVersion, Format: f, Generation: generation}
}

// covered returns the fingerprint of all that has been emitted.
func (p *position) covered() fingerprint {
	if p.Unended.Length > 0 {
		return p.Unended
	}
	return p.Read
}

// emitted returns how many records have been emitted or rejected.
func (p *position) emitted() uint64 {
	if p.Unended.Length > 0 {
		return p.Records + 1
	}
	return p.Records
}

// restorePosition decodes a stored position, and refuses one that the config would read on from in another way.
func (c *sourceConfig) restorePosition(id string, stored []byte) (position, error) {
	configured := c.formatOf(id)
	if stored == nil {
		return startOf(configured, 0), nil
	}
	var p position
	switch err := json.Unmarshal(stored, &p); {
	case err != nil || p.Version != positionVersion || p.Read.Length < 0:
		return p, errors.New("its stored position is in an unknown format; run the version of streamctl that wrote it, or use streamctl checkpoint reset")
	case id == stdinPath:
		return startOf(configured, p.Generation+1), nil
	case p.emitted() == 0: // The user is free to correct the header, or the config.
		return startOf(configured, p.Generation), nil
	case p.Format != configured:
		return p, fmt.Errorf("it has been read as %s and cannot go on as %s; set format back, or use streamctl checkpoint reset", p.Format, configured)
	case c.Delimiter != 0 && c.Delimiter != p.Delimiter:
		return p, fmt.Errorf("it has been read with the delimiter %q and cannot go on with %q; set delimiter back, or use streamctl checkpoint reset", p.Delimiter, c.Delimiter)
	default:
		return p, nil
	}
}
