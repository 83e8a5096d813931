package nametemplate

import "testing"

func TestDated(t *testing.T) {
	for name, want := range map[string]bool{
		"logs-2026.05.04": true, "events_202605": true, "t2026050413": true, "2026-W07-sales": true, "sales_2026q1": true,
		"orders": false, "tenant_2001": false, "shop_20261399": false, "id_1202605": false,
	} {
		if (Template{}).Dated(name) != want {
			t.Errorf("Dated(%q) is not %t", name, want)
		}
	}
}

func TestADateInTheTemplateMakesNoNameDated(t *testing.T) {
	var template Template
	if err := template.UnmarshalText([]byte("moved-202605.{{table}}")); err != nil || template.Dated("moved-202605.orders") {
		t.Errorf("the name is dated, or: %v", err)
	}
}
