package pipelines_test

import (
	"bytes"
	"io/fs"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"

	"streamctl/pipelines"
)

func TestSchemaAgreesWithTheLoader(t *testing.T) {
	text, err := pipelines.Loader{}.Schema()
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	schema, err := compiler.Compile("schema.json")
	if err != nil {
		t.Fatal(err)
	}

	const sinks = "\nsinks: {b: {type: print, inputs: a}}"
	const nodes = "\nsources: {a: {type: generate}}" + sinks
	files := map[string]bool{
		`sources: {a: {type: generate, count: "${N:-5}", seed: "7", keys: 1_000}}` + sinks:        true,
		`sources: {a: {type: "${TYPE:-generate}", count: 5}}` + sinks:                             true,
		`sources: {a: {type: file, paths: x, follow: "${F:-true}", format: "${G:-csv}"}}` + sinks: true,
		`sources: {a: {type: file, paths: [x, 7], follow: "yes"}}` + sinks:                        true,
		`sources: {a: {type: generate, cuont: 5}}` + sinks:                                        false,
		`sources: {a: {type: generate, count: many}}` + sinks:                                     false,
		`sources: {a: {type: generate, inputs: b}}` + sinks:                                       false,
		`sources: {a: {type: file, paths: x, format: xls}}` + sinks:                               false,
		`sources: {a: {type: file}}` + sinks:                                                      false,
		`sources: {a: {type: print}}` + sinks:                                                     false,
		"sources: {a: {type: generate}}\nsinks: {b: {type: print}}":                               false,
		`checkpoint: {interval: "${I:-5}s", timeout: 1h 30m, retain: "${R:-2}"}` + nodes:          true,
		"x-mine: [1]\nhttp: 9464\noperators:\ncheckpoint:" + nodes:                                true,
		"checkpoint: {interval: 5}" + nodes:                                                       false,
		"parallelism: 0" + nodes:                                                                  false,
		"paralelism: 1" + nodes:                                                                   false,
		sinks:                                                                                     false,
	}
	names, err := fs.Glob(pipelines.Examples(), "*.yaml")
	if err != nil || len(names) == 0 {
		t.Fatalf("examples: %q, %v", names, err)
	}
	for _, name := range names {
		example, err := fs.ReadFile(pipelines.Examples(), name)
		if err != nil {
			t.Fatal(err)
		}
		files[string(example)] = true
	}
	for file, valid := range files {
		var instance any
		if err := yaml.Unmarshal([]byte(file), &instance); err != nil {
			t.Fatal(err)
		}
		_, loadErr := pipelines.Loader{}.Parse("p.yaml", []byte(file))
		if schemaErr := schema.Validate(instance); (schemaErr == nil) != valid || (loadErr == nil) != valid {
			t.Errorf("%s\nvalid: %t\nschema: %v\nloader: %v", file, valid, schemaErr, loadErr)
		}
	}
}
