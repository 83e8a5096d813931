package keyby

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"streamctl/checkpoint/versioned"
	"streamctl/engine"
	"streamctl/engine/keys"
	"streamctl/engine/rows"
	"streamctl/engine/value"
)

const membersVersion = 1

// members remembers what the old keys of each table are made of. A row is found again by that key, so
// if it gained a member, later changes would pass for other rows. All subtasks of a job share one.
type members struct {
	lineage string
	mu      sync.Mutex
	tables  map[string]tableMembers
}

type tableMembers struct {
	Version int      `json:"version"`
	Names   []string `json:"names"`
	// Types has the types of the keys by their spelling.
	Types map[string]string `json:"types"`
}

// memberCheck is one subtask's use of the members.
type memberCheck struct {
	*members
	node       string
	acceptsGap bool
	// The last record that passed had this source, table and form of key.
	source     string
	table      engine.Table
	form, last keys.Form
}

func (c *memberCheck) check(r *engine.Record) (refusal error) {
	if !r.ChangesRow() || r.Identity != nil || r.Key.Kind() != value.KindObject {
		return nil
	}
	c.form.Read(r.Key)
	if c.form.Equal(&c.last) && r.Table == c.table && r.Origin.Source == c.source {
		return nil
	}
	names, id := rows.MembersOf(r.Key), r.Origin.Source+"/"+r.Table.String()
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.tables[id]
	spelt, types := string(c.form.Spellings), string(c.form.Types)
	switch earlier := now.Types[spelt]; {
	case c.acceptsGap:
	case now.Names != nil && !rows.FollowsFrom(names, now.Names, r):
		return fmt.Errorf("its key is (%s), but earlier rows of its table were known by (%s), and %s", strings.Join(names, ", "), strings.Join(now.Names, ", "), c.cure())
	// Only in MongoDB do keys of two types name different rows of one table.
	case earlier != "" && earlier != types && !slices.Equal(names, []string{"_id"}):
		return fmt.Errorf("its key is of type %s, but earlier rows of its table were known by keys of type %s, and %s", keys.DescribeTypes(types), keys.DescribeTypes(earlier), c.cure())
	}
	if now.Types == nil {
		now.Types = map[string]string{}
	}
	now.Version, now.Names, now.Types[spelt] = membersVersion, names, types
	c.tables[id] = now
	c.source, c.table, c.form, c.last = r.Origin.Source, r.Table.Clone(), c.last, c.form
	return nil
}

func (c *memberCheck) cure() string {
	return fmt.Sprintf("no later change would find them. To go on, %s. Or run once with --accept-gap %s, after which those rows stay in the targets", rows.FillAnew, c.node)
}

// Restore implements engine.SplitProcessor. Each table stands in for a split.
func (m *members) Restore(splits []engine.Split) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, split := range splits {
		var stored tableMembers
		if err := versioned.Decode("list of a key's members", split.Position, membersVersion, &stored); err != nil {
			return err
		}
		m.tables[split.ID] = stored
	}
	return nil
}

// Snapshot implements engine.SplitProcessor.
func (m *members) Snapshot() (splits []engine.Split, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for id, table := range m.tables {
		position, err := json.Marshal(table)
		if err != nil {
			return nil, err
		}
		splits = append(splits, engine.Split{ID: id, Position: position})
	}
	return splits, nil
}
