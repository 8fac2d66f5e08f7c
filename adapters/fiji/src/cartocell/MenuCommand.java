package cartocell;

import ij.IJ;
import ij.Macro;
import ij.macro.Interpreter;
import ij.plugin.PlugIn;
import java.io.IOException;
import java.nio.file.InvalidPathException;
import java.util.concurrent.CancellationException;

/** A menu command that tells the user what went wrong, and then stops any macro. */
abstract class MenuCommand implements PlugIn {
    static final String TITLE = "CartoCell";

    abstract void perform() throws Problem, IOException;

    @Override
    public void run(String argument) {
        try {
            perform();
        } catch (CancellationException cancelled) {
            IJ.log("CartoCell was cancelled. Run it again to go on where it stopped.");
            Macro.abort();
        } catch (Problem problem) {
            fail(problem.getMessage());
        } catch (IOException | InvalidPathException error) {
            fail("Cannot use " + error.getMessage() + ". Check the path and its permissions.");
        }
    }

    private static void fail(String message) {
        // A dialog neither wraps its text nor lets it be copied.
        IJ.log("CartoCell stopped: " + message);
        // In a batch job with no ImageJ window, nobody would close the dialog.
        if (IJ.getInstance() != null) {
            IJ.error(TITLE, message.replaceAll("(.{60,90}) ", "$1\n"));
        } else {
            Interpreter.abort();
        }
        Macro.abort();
    }
}
