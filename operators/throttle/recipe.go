package throttle

// RowSettings implements recipe.Shaper.
func (*config) RowSettings(map[string]string) map[string]string { return nil }
