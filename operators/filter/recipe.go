package filter

import "streamctl/operators/internal/expression"

// RowSettings implements engine.RowSettings.
func (c *config) RowSettings(map[string]string) map[string]string {
	return map[string]string{"where": expression.Spelling(c.Where)}
}
