<!-- Only names the jars. tests/release/kcl/build and tests/system/streams/build choose the library and compile the drivers. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>leasekit</groupId>
  <artifactId>kcl-drivers</artifactId>
  <version>0</version>
  <properties>
    <group>software.amazon.kinesis</group>
    <library>amazon-kinesis-client</library>
  </properties>
  <dependencies>
    <dependency>
      <groupId>${group}</groupId>
      <artifactId>${library}</artifactId>
      <version>${kcl}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.13</version>
    </dependency>
  </dependencies>
</project>
