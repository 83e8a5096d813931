//go:build unix

package servers

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"
)

const (
	javaVersion = "17"
	// consoleLogger sends the log of a program that uses SLF4J 1.7 to its standard error.
	consoleLogger = "org.slf4j:slf4j-simple:1.7.36"
)

// jvmOptions favour a quick start on few cores over peak speed.
var jvmOptions = []string{
	"-Xms512m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-XX:+ExitOnOutOfMemoryError",
	"-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote",
}

// A JavaRuntime is a JDK and a set of libraries.
type JavaRuntime struct {
	java      string
	classpath string
}

// Java installs, if need be, a JDK and the Maven artifacts, each named as
// "group:artifact:version", with all that they need at run time.
func Java(ctx context.Context, artifacts ...string) (JavaRuntime, error) {
	return installRuntime(ctx, "Java with "+strings.Join(artifacts, ", "), artifacts...)
}

// installRuntime is Java for server, which is what the user goes without if a tool is missing.
func installRuntime(ctx context.Context, server string, artifacts ...string) (JavaRuntime, error) {
	digest := sha256.Sum256([]byte(strings.Join(artifacts, " ")))
	jars, err := Install(ctx, fmt.Sprintf("jars-%x", digest[:6]), func(dir string) error {
		return mavenJars(ctx, server, artifacts, dir)
	})
	if err != nil {
		return JavaRuntime{}, err
	}
	home, err := installJava(ctx, server)
	if err != nil {
		return JavaRuntime{}, err
	}
	return JavaRuntime{java: filepath.Join(home, "bin", "java"), classpath: filepath.Join(jars, "*")}, nil
}

// installJava returns the home of a JDK for server. The one on the PATH will not do: it may be
// of any version, lack the compiler, or be out of the reach of the user nobody.
func installJava(ctx context.Context, server string) (string, error) {
	prefix, err := Install(ctx, "openjdk-"+javaVersion, func(dir string) error {
		return condaCreate(ctx, server, "openjdk="+javaVersion, dir)
	})
	if err != nil {
		return "", err
	}
	return filepath.Join(prefix, "lib", "jvm"), nil
}

// Command prepares a run of java with the libraries on its classpath. args are any options for
// the JVM, then a main class or a source file, then its arguments. The program reads and writes
// UTF-8, is in the time zone UTC, and sees none of the caller's environment.
func (r JavaRuntime) Command(ctx context.Context, args ...string) *exec.Cmd {
	fixed := []string{"-Dfile.encoding=UTF-8", "-Duser.timezone=UTC", "-classpath", r.classpath}
	cmd := exec.CommandContext(ctx, r.java, slices.Concat(jvmOptions, fixed, args)...)
	cmd.Env = []string{"LC_ALL=C.UTF-8"}
	return cmd
}

// writeProperties writes a file for java.util.Properties.
func writeProperties(dir, name string, properties map[string]string) error {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		lines = append(lines, key+"="+escapeProperty(properties[key]))
	}
	return writeLines(dir, name, lines...)
}

// escapeProperty protects a value from the file's line structure, its escapes and its Latin-1.
func escapeProperty(value string) string {
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(value)) {
		if unit < ' ' || unit > '~' || unit == '\\' {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		} else {
			escaped.WriteByte(byte(unit))
		}
	}
	return escaped.String()
}
