package keyby

// RowSettings implements engine.RowSettings. Without fields, the operator only spreads the work.
func (*config) RowSettings(given map[string]string) map[string]string { return given }
