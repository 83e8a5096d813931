package file

import (
	"fmt"
	"slices"
)

// position says how far one file has been read. It holds all that is needed to go on from the middle.
type position struct {
	// Generation counts the files that had this path before, or the earlier runs on standard input.
	Generation uint32 `json:"generation,omitzero"`
	// Read covers the bytes that are done with. Reading goes on at its length.
	Read fingerprint `json:"read"`
	// Sums are those of Read. Format 1 has none, and gets them when the file is next found.
	Sums checksums `json:"sums,omitzero"`
	// Opening reaches to the end of the first record.
	Opening fingerprint `json:"opening,omitzero"`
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
	return position{Format: f, Generation: generation}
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

// adapt makes a stored position fit the config, and refuses one that the config would read on from in another way.
func (c *sourceConfig) adapt(id string, p *position) error {
	const cure = "back, or use streamctl checkpoint reset"
	switch configured := c.formatOf(id); {
	case p.emitted() == 0: // The user is free to correct the header, or the config.
		*p = position{Format: configured, Generation: p.Generation, AtEnd: p.AtEnd}
	case p.Format != configured:
		return fmt.Errorf("it has been read as %s and cannot go on as %s; set format %s", p.Format, configured, cure)
	case c.Delimiter != 0 && c.Delimiter != p.Delimiter:
		return fmt.Errorf("it has been read with the delimiter %q and cannot go on with %q; set delimiter %s", p.Delimiter, c.Delimiter, cure)
	case len(c.Columns) > 0 && len(c.Columns) != len(p.Columns):
		return fmt.Errorf("it has been read with %d columns and cannot go on with %d; set columns %s", len(p.Columns), len(c.Columns), cure)
	case len(c.Columns) > 0:
		p.Columns = slices.Clone(c.Columns)
	}
	return nil
}
