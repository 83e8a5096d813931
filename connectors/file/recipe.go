package file

import "streamctl/checkpoint/recipe"

// RowSettings implements engine.RowSettings. The other keys mostly write out what would be detected.
func (*sourceConfig) RowSettings(given map[string]string) map[string]string {
	return recipe.Only(given, "columns")
}
