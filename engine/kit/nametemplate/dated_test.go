package nametemplate

import (
	"testing"

	"streamctl/engine"
)

func TestDated(t *testing.T) {
	for name, want := range map[string]bool{
		"logs-2026.05.04": true, "events_202605": true, "t2026050413": true, "2026-W07-sales": true, "sales_2026q1": true,
		"orders": false, "tenant_2001": false, "shop_20261399": false, "id_1202605": false,
	} {
		if (Template{}).MayGo(new(engine.Task), name) != want {
			t.Errorf("MayGo(%q) is not %t", name, want)
		}
	}
}

func TestADateInTheTemplateMakesNoNameDated(t *testing.T) {
	var template Template
	if err := template.UnmarshalText([]byte("moved-202605.{{table}}")); err != nil || template.MayGo(new(engine.Task), "moved-202605.orders") {
		t.Errorf("the name is dated, or: %v", err)
	}
}
