package keyby

// RowSettings implements recipe.Shaper. Without fields, the operator only spreads the work.
func (*config) RowSettings(given map[string]string) map[string]string { return given }
