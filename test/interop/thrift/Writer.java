import java.util.List;
import java.util.Scanner;
import org.apache.iotdb.session.Session;
import org.apache.tsfile.enums.TSDataType;

/** Takes a port and a trust store. Over TLS, it writes each range of times that it is given. */
class Writer {
  public static void main(String[] args) throws Exception {
    var replies = System.out;
    System.setOut(System.err);
    Session session = new Session.Builder().host("localhost").port(Integer.parseInt(args[0]))
        .useSSL(true).trustStore(args[1]).trustStorePwd("secret").build();
    session.open();
    Scanner ranges = new Scanner(System.in).useDelimiter("\\D+");
    while (ranges.hasNextLong()) {
      long start = ranges.nextLong();
      long end = ranges.nextLong();
      for (long time = start; time < end; time++) {
        session.insertRecord("root.killed.java", time, List.of("v"), List.of(TSDataType.INT64), time);
      }
      replies.println(end);
    }
  }
}
