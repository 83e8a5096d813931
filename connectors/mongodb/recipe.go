package mongodb

import (
	"slices"

	"streamctl/checkpoint/recipe"
	"streamctl/formats/oplog"
)

// RowSettings implements engine.RowSettings. Documents and patches end as the same rows.
func (c *config) RowSettings(given map[string]string) map[string]string {
	if c.Emit != emitEntries {
		return nil
	}
	return recipe.Only(given, "emit")
}

// Selection implements recipe.Selector.
func (c *config) Selection() recipe.Selection {
	return recipe.Selection{Include: c.Include, Exclude: c.Exclude}
}

// Selects implements recipe.Selector.
func (*config) Selects(s recipe.Selection, name string) bool {
	return selection{s.Include, s.Exclude}.has(oplog.TableOf(name))
}

// Suspects implements recipe.Selector. Taken for a name, a pattern is matched only by one that is at least as wide.
func (c *config) Suspects(earlier recipe.Selection, _ []string) []string {
	if len(earlier.Include) == 0 {
		earlier.Include = []string{"*.*"}
	}
	return slices.Concat(earlier.Include, c.Exclude)
}
