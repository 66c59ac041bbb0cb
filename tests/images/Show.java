import ij.ImagePlus;
import ij.io.Opener;
import ij.measure.Calibration;
import java.io.*;

/** Writes FILE.txt with the axes and scale that ImageJ finds, and FILE.f32 with its values. */
public class Show {
    public static void main(String[] paths) throws IOException {
        for (String path : paths) {
            ImagePlus image = new Opener().openImage(path);
            if (image == null) continue;
            Calibration scale = image.getCalibration();
            try (PrintWriter text = new PrintWriter(path + ".txt", "UTF-8")) {
                text.println(image.getNFrames() + " " + image.getNSlices() + " " + image.getNChannels()
                    + " " + image.getHeight() + " " + image.getWidth());
                text.println(scale.pixelWidth + " " + scale.getXUnit() + " " + scale.pixelHeight + " "
                    + scale.getYUnit() + " " + scale.pixelDepth + " " + scale.getZUnit());
                text.println(scale.xOrigin + " " + scale.yOrigin + " " + scale.zOrigin);
            }
            OutputStream file = new BufferedOutputStream(new FileOutputStream(path + ".f32"));
            try (DataOutputStream values = new DataOutputStream(file)) {
                for (int plane = 1; plane <= image.getStackSize(); plane++) {
                    ij.process.ImageProcessor pixels = image.getStack().getProcessor(plane);
                    for (int index = 0; index < pixels.getPixelCount(); index++)
                        values.writeFloat((float) scale.getCValue(pixels.get(index)));
                }
            }
        }
        System.exit(0);
    }
}
