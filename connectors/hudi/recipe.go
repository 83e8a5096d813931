package hudi

import "streamctl/checkpoint/recipe"

// RowSettings implements engine.RowSettings. The table itself refuses other folders, another type or another operation.
func (*config) RowSettings(given map[string]string) map[string]string {
	return recipe.Only(given, "order_by")
}
