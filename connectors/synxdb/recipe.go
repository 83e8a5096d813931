package synxdb

import "streamctl/checkpoint/recipe"

// RowSettings implements recipe.Shaper.
func (c *config) RowSettings(given map[string]string) map[string]string {
	recipe.Respell(given, "update_columns", func(string) string { return recipe.Set(c.UpdateColumns) })
	return recipe.Only(given, "upsert", "update_columns")
}

// RowKey implements recipe.Keyed.
func (c *config) RowKey() []string { return c.Key }
