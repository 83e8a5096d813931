//go:build unix

package servers

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// A SearchFlavor is a product and version that speaks Elasticsearch's REST API.
type SearchFlavor int

// The Elasticsearch flavors are Elastic's own builds for integration tests. They have the core
// and security, but none of the other modules: no Painless, ingest processors, reindex or
// language analyzers, and in Elasticsearch8 no answer to "GET /".
const (
	OpenSearch SearchFlavor = iota
	Elasticsearch7
	Elasticsearch8
)

const (
	openSearchVersion     = "3.5"
	elasticsearch7Version = "7.17.29"
	elasticsearch8Version = "8.19.21"
)

// String returns the product and its version.
func (f SearchFlavor) String() string {
	switch f {
	case OpenSearch:
		return "OpenSearch " + openSearchVersion
	case Elasticsearch7:
		return "Elasticsearch " + elasticsearch7Version
	case Elasticsearch8:
		return "Elasticsearch " + elasticsearch8Version
	}
	return fmt.Sprintf("SearchFlavor(%d)", int(f))
}

// A distribution is an installed flavor, with what sets its start apart from the others'.
type distribution struct {
	program    string // Names the start script and the settings file.
	envPrefix  string // Of the variables that the start script reads.
	home       string
	javaHome   string
	settings   []string
	jvmOptions []string
	env        []string
}

func (f SearchFlavor) install(ctx context.Context) (distribution, error) {
	switch f {
	case OpenSearch:
		return installOpenSearch(ctx)
	case Elasticsearch7:
		return installElasticsearch(ctx, elasticsearch7Version)
	case Elasticsearch8:
		dist, err := installElasticsearch(ctx, elasticsearch8Version)
		// Of the three flavors only this one has a module that calls out: the APM agent, which
		// would look for its server and for a cloud's metadata service.
		dist.settings = []string{"telemetry.tracing.enabled: false", "telemetry.metrics.enabled: false"}
		dist.env = []string{"ELASTIC_APM_ENABLED=false", "ELASTIC_APM_CLOUD_PROVIDER=NONE"}
		dist.env = append(dist.env, "CLI_JAVA_OPTS=-XX:TieredStopAtLevel=1") // Its launcher is a JVM too.
		return dist, err
	}
	return distribution{}, errors.New("no such flavor")
}

func installOpenSearch(ctx context.Context) (distribution, error) {
	const home = "libexec/opensearch"
	prefix, err := Install(ctx, "opensearch-"+openSearchVersion, func(dir string) error {
		if err := condaCreate(ctx, OpenSearch.String(), "opensearch="+openSearchVersion, dir); err != nil {
			return err
		}
		// The package drops this empty folder, and the server does not start without it.
		return os.MkdirAll(filepath.Join(dir, home, "plugins"), 0o755)
	})
	if err != nil {
		return distribution{}, err
	}
	return distribution{
		program:    "opensearch",
		envPrefix:  "OPENSEARCH",
		home:       filepath.Join(prefix, home),
		javaHome:   filepath.Join(prefix, "lib", "jvm"),
		jvmOptions: []string{"-javaagent:agent/opensearch-agent.jar"},
	}, nil
}

func installElasticsearch(ctx context.Context, version string) (distribution, error) {
	server, name := "Elasticsearch "+version, "elasticsearch-"+version
	unpacked, err := Install(ctx, name, func(dir string) error {
		if err := mavenUnzip(ctx, server, "org.elasticsearch.distribution.integ-test-zip:elasticsearch:"+version, dir); err != nil {
			return err
		}
		javaHome, err := installJava(ctx, server)
		if err != nil {
			return err
		}
		return addAnalysisStubs(ctx, javaHome, filepath.Join(dir, name), version)
	})
	if err != nil {
		return distribution{}, err
	}
	javaHome, err := installJava(ctx, server)
	if err != nil {
		return distribution{}, err
	}
	return distribution{program: "elasticsearch", envPrefix: "ES", home: filepath.Join(unpacked, name), javaHome: javaHome}, nil
}

//go:embed AnalysisStubs.java
var analysisStubs []byte

// addAnalysisStubs builds the plugin that API keys need into the Elasticsearch at home.
func addAnalysisStubs(ctx context.Context, javaHome, home, version string) error {
	plugin := filepath.Join(home, "plugins", "analysis-stubs")
	if err := os.Mkdir(plugin, 0o755); err != nil {
		return err
	}
	source, classes := filepath.Join(plugin, "AnalysisStubs.java"), filepath.Join(plugin, "classes")
	if err := os.WriteFile(source, analysisStubs, 0o644); err != nil {
		return err
	}
	for _, step := range [][]string{
		{"javac", "-proc:none", "-classpath", filepath.Join(home, "lib", "*"), "-d", classes, source},
		{"jar", "--create", "--file", filepath.Join(plugin, "analysis-stubs.jar"), "-C", classes, "."},
	} {
		if err := runTool(exec.CommandContext(ctx, filepath.Join(javaHome, "bin", step[0]), step[1:]...)); err != nil {
			return err
		}
	}
	return writeLines(plugin, "plugin-descriptor.properties",
		"name=analysis-stubs",
		"description=Names that the security index refers to",
		"version=1",
		"classname=streamctl.AnalysisStubs",
		"java.version="+javaVersion,
		"elasticsearch.version="+version,
	)
}
