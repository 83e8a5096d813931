//go:build unix

// Package hudiread reads Hudi tables with Hudi's own readers, which share no code with streamctl.
package hudiread

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"streamctl/e2e/internal/servers"
)

// Query says what to read.
type Query struct {
	// Path is a table's folder or, for Rust, its s3:// URL. Options after a "?" in a URL are ignored.
	Path string `json:"path"`
	// AsOf is an instant. The default is the latest.
	AsOf string `json:"as_of"`
	// ReadOptimized leaves the log files out.
	ReadOptimized bool `json:"read_optimized"`
}

// Table is the answer to one query.
type Table struct {
	// Err is the reader's own refusal of this table.
	Err error `json:"-"`
	// Columns start with Hudi's five meta columns. They may be missing if there are no rows.
	Columns []Column `json:"columns"`
	// Rows are in no particular order.
	Rows []Row `json:"rows"`
}

// Column has its type as the reader spells it: in Arrow's terms or in Spark's.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
}

// Row holds each column's value as compact JSON that loses nothing, the same from both readers:
//
//	integer    all of its digits
//	float      as encoding/json writes a float64, or "NaN", "Infinity", "-Infinity"; a float32 is widened first
//	decimal    "12.30", with the column's scale
//	bytes      base64
//	date       "2024-01-31"
//	timestamp  "2024-01-31T10:00:00.000000Z", without the Z if the column has no time zone
//	struct     an object, in the order of its fields
//	map        an object, sorted by key
type Row map[string]json.RawMessage

var (
	//go:embed read.py
	pythonReader []byte
	//go:embed Read.java
	javaReader []byte
)

// Rust answers queries with hudi-rs, through its Python package. env holds
// the variables that lead to a bucket, such as those of servers.S3.Env.
func Rust(ctx context.Context, env []string, queries ...Query) ([]Table, error) {
	python, err := servers.Python(ctx, "hudi==0.5.0", "pyarrow==27.0.0")
	if err != nil {
		return nil, err
	}
	for _, q := range queries {
		if strings.Contains(q.Path, "://") && !slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, "AWS_ACCESS_KEY_ID=") }) {
			return nil, fmt.Errorf("reading %s needs a key in env", q.Path)
		}
	}
	return run("read.py", pythonReader, queries, func(program string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, python, program)
		// An empty variable stands for an unset one, which the reader does not know.
		cmd.Env = slices.DeleteFunc(append([]string{"TZ=UTC"}, env...), func(v string) bool { return strings.HasSuffix(v, "=") })
		return cmd
	})
}

// SparkVariable must be set for tests to use Spark, which is large and slow.
const SparkVariable = "STREAMCTL_SPARK"

// SparkWanted reports whether SparkVariable is set.
func SparkWanted() bool { return os.Getenv(SparkVariable) != "" }

// SparkReleases are the releases of Hudi that tests read with.
var SparkReleases = []string{"0.15.0", "1.1.1"}

// Spark answers queries about local tables with Spark and the bundle of a release of Hudi.
func Spark(ctx context.Context, release string, queries ...Query) ([]Table, error) {
	java, err := servers.Java(ctx, "org.apache.spark:spark-sql_2.12:3.5.10", "org.apache.hudi:hudi-spark3.5-bundle_2.12:"+release)
	if err != nil {
		return nil, err
	}
	return run("Read.java", javaReader, queries, func(program string) *exec.Cmd {
		args := []string{"-Xmx2g", "-Djava.io.tmpdir=" + filepath.Dir(program)}
		for _, pkg := range []string{"java.lang", "java.lang.invoke", "java.net", "java.nio", "java.util", "sun.nio.ch", "sun.util.calendar"} {
			args = append(args, "--add-opens=java.base/"+pkg+"=ALL-UNNAMED")
		}
		cmd := java.Command(ctx, append(args, program)...)
		cmd.Env = append(cmd.Env, "SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=localhost")
		return cmd
	})
}

// run starts a reader in a folder where it finds queries.json and leaves answers.json.
func run(name string, source []byte, queries []Query, command func(program string) *exec.Cmd) (_ []Table, err error) {
	dir, err := os.MkdirTemp("", "streamctl-hudiread-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	request, err := encodeQueries(queries)
	if err != nil {
		return nil, err
	}
	program := filepath.Join(dir, name)
	if err := errors.Join(os.WriteFile(program, source, 0o600), os.WriteFile(filepath.Join(dir, "queries.json"), request, 0o600)); err != nil {
		return nil, err
	}
	var output bytes.Buffer
	cmd := command(program)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &output, &output
	wait, err := servers.Spawn(cmd)
	if err != nil {
		return nil, err
	}
	if err := wait(); err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", name, err, output.Bytes()[max(0, output.Len()-6000):])
	}
	answers, err := os.ReadFile(filepath.Join(dir, "answers.json"))
	if err != nil {
		return nil, err
	}
	return decodeAnswers(answers)
}

func encodeQueries(queries []Query) ([]byte, error) {
	plain := make([]Query, len(queries))
	for i, q := range queries {
		var err error
		if strings.Contains(q.Path, "://") {
			q.Path, _, _ = strings.Cut(q.Path, "?")
		} else if q.Path, err = filepath.Abs(q.Path); err != nil {
			return nil, err
		}
		plain[i] = q
	}
	return json.Marshal(plain)
}
