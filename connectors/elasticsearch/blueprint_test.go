package elasticsearch

import (
	"encoding/json"
	"testing"

	"streamctl/internal/testkit"
)

func TestWhatANewIndexIsMadeFrom(t *testing.T) {
	const text = `{"fields":{"keyword":{"ignore_above":256,"type":"keyword"}},"type":"text"}`
	fields := func(members string) string { return `{"mappings":{"properties":{` + members + `}}}` }
	for name, c := range map[string]struct{ born, old, templates, want string }{
		"guesses go": {
			old:  fields(`"a":` + text + `,"b":{"type":"long"},"o":{"properties":{"c":{"type":"double","meta":{"mapped_by":"streamctl"}}}}`),
			want: `{}`,
		},
		"a date stays": {old: fields(`"a":{"type":"date"},"b":{"type":"float"}`), want: fields(`"a":{"type":"date"}`)},
		"choices stay, and plain types with them": {
			old:  fields(`"a":` + text + `,"b":{"type":"long"},"o":{"type":"nested","properties":{"c":{"type":"geo_point"},"d":{"type":"boolean"}}}`),
			want: fields(`"b":{"type":"long"},"o":{"properties":{"c":{"type":"geo_point"}},"type":"nested"}`),
		},
		"nothing was guessed without dynamic": {
			old:  `{"mappings":{"dynamic":"strict","properties":{"a":` + text + `,"o":{"type":"object"}}}}`,
			want: `{"mappings":{"dynamic":"strict","properties":{"a":` + text + `,"o":{"type":"object"}}}}`,
		},
		"the template wins": {
			old:       fields(`"a":{"type":"text","analyzer":"simple"},"b":{"type":"ip"},"o":{"type":"nested","properties":{"c":{"type":"ip"}}},"p":{"type":"keyword"}`),
			templates: fields(`"a":{"type":"text"},"o":{"properties":{"d":{"type":"ip"}}},"p":{"type":"object"}`),
			want:      fields(`"a":{"type":"text"},"b":{"type":"ip"},"o":{"properties":{"c":{"type":"ip"},"d":{"type":"ip"}}},"p":{"type":"object"}`),
		},
		"new rules replace what the old ones made": {
			old:       `{"mappings":{"dynamic_templates":[{"s":{"mapping":{"type":"keyword"}}}],"properties":{"a":{"type":"keyword"}}}}`,
			templates: `{"mappings":{"dynamic_templates":[{"s":{"mapping":{"type":"text"}}}]}}`,
			want:      `{"mappings":{"dynamic_templates":[{"s":{"mapping":{"type":"text"}}}]}}`,
		},
		"what an earlier template gave goes": {
			born: `{"mappings":{"properties":{"a":{"type":"ip"}}},"settings":{"index.number_of_shards":"3","index.uuid":"u"}}`,
			old:  `{"mappings":{"properties":{"a":{"type":"ip"},"b":{"type":"date"}}},"settings":{"index.number_of_shards":"3","index.blocks.write":"true"}}`,
			want: `{}`,
		},
		"what was added since stays": {
			born: fields(`"a":{"type":"ip"}`), old: fields(`"a":{"type":"ip"},"b":{"type":"ip"}`), want: fields(`"a":{"type":"ip"},"b":{"type":"ip"}`),
		},
		"settings": {
			old:       `{"settings":{"index.uuid":"u","index.refresh_interval":"9s","index.analysis.analyzer.a.filter":["x"],"index.analysis.analyzer.b.type":"simple"}}`,
			templates: `{"settings":{"index":{"analysis":{"analyzer":{"a":{"type":"keyword"}}}}}}`,
			want:      `{"settings":{"index.analysis.analyzer.a.type":"keyword","index.analysis.analyzer.b.type":"simple","index.refresh_interval":"9s"}}`,
		},
		"the order needs its field": {
			old:  `{"mappings":{"properties":{"a":{"type":"boolean"}}},"settings":{"index.sort.field":"a"}}`,
			want: `{"mappings":{"properties":{"a":{"type":"boolean"}}},"settings":{"index.sort.field":"a"}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			read := func(text string) (b blueprint) {
				if text != "" {
					var err error
					b, err = parseBlueprint([]byte(text))
					testkit.Must(t, err)
				}
				return b
			}
			var born *birth
			if c.born != "" {
				var err error
				born, err = read(c.born).birth()
				testkit.Must(t, err)
			}
			kept, err := read(c.old).setByHand(read(c.templates), born)
			testkit.Must(t, err)
			got, err := json.Marshal(kept.under(read(c.templates)))
			if testkit.Must(t, err); string(got) != c.want {
				t.Errorf("got  %s\nwant %s", got, c.want)
			}
		})
	}
}
