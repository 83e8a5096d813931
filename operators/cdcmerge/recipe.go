package cdcmerge

// RowSettings implements engine.RowSettings. Each row ends as it would without the operator.
func (*config) RowSettings(map[string]string) map[string]string { return nil }
