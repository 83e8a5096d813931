package synxdb

import "streamctl/checkpoint/recipe"

// RowSettings implements engine.RowSettings.
func (c *config) RowSettings(given map[string]string) map[string]string {
	recipe.Respell(given, "update_columns", func(string) string { return recipe.Set(c.UpdateColumns) })
	return recipe.Only(given, "upsert", "update_columns")
}
