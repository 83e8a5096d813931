package throttle

// RowSettings implements engine.RowSettings.
func (*config) RowSettings(map[string]string) map[string]string { return nil }
