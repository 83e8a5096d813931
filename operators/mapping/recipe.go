package mapping

import (
	"strings"

	"streamctl/checkpoint/recipe"
	"streamctl/operators/internal/expression"
)

// RowSettings implements engine.RowSettings.
func (c *settings) RowSettings(given map[string]string) map[string]string {
	recipe.Respell(given, "remove", func(string) string { return recipe.Set(c.Remove) })
	for field := range c.Set {
		recipe.Respell(given, "set."+field, expression.Spelling)
	}
	for field := range c.Cast {
		recipe.Respell(given, "cast."+field, func(to string) string { return strings.ReplaceAll(to, " ", "") })
	}
	return given
}
