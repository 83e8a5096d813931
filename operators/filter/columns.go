package filter

import (
	"encoding/json"
	"strings"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
)

const columnsVersion = 1

// columns remembers which columns each table has shown in each split, for rows that have no key by which
// they could be kept. Most of their updates name every column, and those can be filtered as they are.
type columns struct {
	restored, seen map[string]*splitColumns
}

type splitColumns struct {
	Version int                        `json:"version"`
	Tables  map[string]map[string]bool `json:"tables"`
}

// hasAllColumns notes r's columns, and reports whether its table has shown no others.
func (c *columns) hasAllColumns(r *engine.Record) bool {
	id, table := r.Origin.Source+"/"+r.Origin.Split, r.Table.String()
	if c.seen[id] == nil {
		if c.seen == nil {
			c.seen = map[string]*splitColumns{}
		}
		if c.seen[id] = c.restored[id]; c.seen[id] == nil {
			c.seen[id] = &splitColumns{columnsVersion, map[string]map[string]bool{}}
		}
	}
	names := c.seen[id].Tables[table]
	if names == nil {
		names = map[string]bool{}
		c.seen[id].Tables[strings.Clone(table)] = names
	}
	count := 0
	for name := range r.Value.Fields() {
		count++
		if !names[name] {
			names[strings.Clone(name)] = true
		}
	}
	return count >= len(names)
}

// Restore implements engine.SplitProcessor.
func (c *columns) Restore(splits []engine.Split) error {
	c.restored = map[string]*splitColumns{}
	for _, split := range splits {
		c.restored[split.ID] = new(splitColumns)
		if err := versioned.Decode("list of columns", split.Position, columnsVersion, c.restored[split.ID]); err != nil {
			return err
		}
	}
	return nil
}

// Snapshot implements engine.SplitProcessor.
func (c *columns) Snapshot() (splits []engine.Split, err error) {
	for id, seen := range c.seen {
		position, err := json.Marshal(seen)
		if err != nil {
			return nil, err
		}
		splits = append(splits, engine.Split{ID: id, Position: position})
	}
	return splits, nil
}
